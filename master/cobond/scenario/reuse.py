"""Reading each file once in a job. The build cache shares this scope, and so defines it."""

from cobond_fmus.reuse import once, reusing

__all__ = ["once", "reusing"]
