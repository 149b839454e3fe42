"""Tests that need a browser, a model or the recordings may skip elsewhere, never in CI."""

import os

import pytest


def need(present, what):
    if present:
        return present
    if os.environ.get("CI"):
        pytest.fail(f"CI must have {what}")
    pytest.skip(f"needs {what}", allow_module_level=True)
