"""References, comparisons and other questions asked of a system."""
