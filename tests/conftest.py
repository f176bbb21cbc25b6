"""Keeps every test on loopback, away from the developer's keys, data and proxies."""

import os
from pathlib import Path

from hypothesis import settings

from tausweep.models.providers.presets import PRESETS
from tests.support import REFERENCE

NOWHERE = "http://127.0.0.1:9"
CLOUDS = ("AWS_", "AZURE_", "GOOGLE_", "GCE_", "CLOUDSDK_")

for name in list(os.environ):
    if name.upper().endswith(("_API_KEY", "_AUTH_TOKEN", "_PROXY", "_API_BASE")) or name.startswith(
        CLOUDS
    ):
        del os.environ[name]
for name, preset in PRESETS.items():
    if preset.url_envs:
        # The first of a preset's variables wins over the others.
        os.environ[preset.url_envs[0]] = NOWHERE
    else:
        assert not (preset.url or preset.regional_url), f"No variable redirects the preset {name}."
os.environ |= {
    "TAUSWEEP_DATA": str(REFERENCE),
    "TAUSWEEP_DATA_URL": NOWHERE,
    "PYTHON_DOTENV_DISABLED": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGSMITH_ENDPOINT": NOWHERE,
    "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": NOWHERE,
    # The clouds' libraries would otherwise use the developer's login, or ask a metadata address.
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "GOOGLE_APPLICATION_CREDENTIALS": os.devnull,
    "NO_GCE_CHECK": "true",
    "GCE_METADATA_HOST": "127.0.0.1:9",
    "GCE_METADATA_IP": "127.0.0.1:9",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "AZURE_AUTHORITY_HOST": "https://127.0.0.1:9",
}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--passed",
        type=Path,
        metavar="FILE",
        help="Leave out the tests that this file lists, and add to it those that pass.",
    )


def pytest_collection_modifyitems(config, items):
    if (file := config.getoption("passed")) and file.exists():
        passed = set(file.read_text("utf-8").splitlines())
        config.hook.pytest_deselected(items=[each for each in items if _name(each) in passed])
        items[:] = [each for each in items if _name(each) not in passed]


def pytest_terminal_summary(terminalreporter, config):
    if file := config.getoption("passed"):
        with file.open("a", encoding="utf-8") as lines:
            lines.writelines(f"{_name(each)}\n" for each in terminalreporter.getreports("passed"))


def _name(test):
    """pytest-xdist adds a test's group to its id."""
    return test.nodeid.removesuffix("@ray")
