"""Tests that a developer's machine may be unable to run, but that CI must."""

import os

import pytest


def skip_unless_in_ci(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must run this test, but {reason}", pytrace=False)
    pytest.skip(reason)
