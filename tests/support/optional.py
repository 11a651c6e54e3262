"""Tests that need a program which a user may not have."""

import os

import pytest


def need(found, reason):
    """Skip for want of an optional program, except in CI, which installs them all."""
    if found:
        return found
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, but CI must run every test")
    pytest.skip(reason)
