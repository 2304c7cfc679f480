"""The entry point of every py_test."""

import os
import sys

import pytest

if __name__ == "__main__":
    options = [f"--junitxml={os.environ['XML_OUTPUT_FILE']}"]
    options += [f"--basetemp={os.environ['TEST_TMPDIR']}/pytest"]
    if only := os.environ.get("TESTBRIDGE_TEST_ONLY"):  # --test_filter
        options += ["-k", only]
    sys.exit(pytest.main([*options, *sys.argv[1:]]))
