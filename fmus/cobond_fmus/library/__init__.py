"""Ready-made components, one file a domain."""
