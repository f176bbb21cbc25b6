"""A real llama-server, which `.ci/run` starts with `--jinja -c 8192`."""

import os

import pytest

from tests.support import absent


@pytest.fixture(scope="session")
def llama_url():
    """The server's base URL, ending in /v1."""
    variable = "TAUSWEEP_TEST_LLAMA_URL"
    return os.environ.get(variable) or absent(f"a llama-server at {variable}")
