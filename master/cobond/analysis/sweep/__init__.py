"""Many runs of one scenario, as one table."""
