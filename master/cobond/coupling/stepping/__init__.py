"""Taking the steps from one event to the next."""
