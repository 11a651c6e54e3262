"""From a system to a plan and instances, before the first step."""
