"""Whole runs through each cloud's credential library, whose tokens expire on the way."""

import asyncio
import secrets

import pytest

import tausweep
from tests.cloud import cloud
from tests.recorded import REQUESTS, assert_each_once_with_its_recordings_reward, figures
from tests.support import PUBLISHED, cli, mock_provider, recorded_provider

SONNET = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
LOCATION = "/v1/projects/lab/locations/global"
CLAUDE = f"{LOCATION}/publishers/anthropic/models/claude-sonnet-4-5@20250929"


@pytest.fixture(scope="module")
def mock():
    with mock_provider() as provider:
        yield provider


async def run(gateway, model, folder, *flags):
    env = gateway.env(model.partition("/")[0], folder)
    env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    command = ["run", "--model", model, "--user-model", model, "--out", folder / "run", *flags]
    result = await asyncio.to_thread(cli, *command, env=env)
    files = [file.read_bytes() for file in (folder / "run").rglob("*") if file.is_file()]
    rows = tausweep.load_run(folder / "run").episodes.to_pylist()
    written = b"".join([*files, f"{result.stdout}{result.stderr}{rows}".encode()])
    assert gateway.issued
    for token in gateway.issued:
        assert token[6:].encode() not in written
        assert token[:5:-1].encode() not in written
    return result, rows


async def test_the_published_row_through_converse(tmp_path):
    with recorded_provider("--strict") as provider:
        async with cloud(provider.url, (1000, 2500)) as gateway:
            result, _ = await run(gateway, SONNET, tmp_path, "--domain", "airline", "--trials", 4)
        stats = provider.stats()
    assert result.returncode == 0, result.stderr
    assert figures(tmp_path / "run") == PUBLISHED
    rows = assert_each_once_with_its_recordings_reward(tmp_path / "run")
    assert (stats["served"], stats["mismatches"], stats["repeated"]) == (REQUESTS, 0, 0)
    # One is the check before the run. However many requests are refused, an expiry costs one more.
    assert len(gateway.issued) == 4 <= gateway.counts["refused"]
    dollars = (stats["prompt_tokens"] * 3.3 + stats["completion_tokens"] * 16.5) / 1e6
    assert sum(row["cost"] for row in rows) == pytest.approx(dollars)


@pytest.mark.parametrize(
    ("model", "path", "flags"),
    [
        ("azure/gpt-4o", "/openai/v1/chat/completions", ()),
        ("vertex/gemini-2.5-pro", f"{LOCATION}/endpoints/openapi/chat/completions", ()),
        ("vertex/claude-sonnet-4-5@20250929", f"{CLAUDE}:streamRawPredict", ("--stream",)),
        pytest.param(
            "vertex/claude-sonnet-4-5@20250929",
            f"{CLAUDE}:rawPredict",
            ("--workers", 2),
            marks=pytest.mark.xdist_group("ray"),
        ),
    ],
    ids=["azure", "gemini", "streamed", "workers"],
)
async def test_a_token_expires_twice_and_nothing_is_lost(model, path, flags, mock, tmp_path):
    async with cloud(mock.url, (10, 70)) as gateway:
        flags = ["--domain", "hotel", "--num-tasks", 12, "--concurrency", 4, *flags]
        result, rows = await run(gateway, model, tmp_path, *flags)
    assert result.returncode == 0, result.stderr
    assert {row["reward"] for row in rows} == {1}
    assert sum(row["requests"] for row in rows) == gateway.counts["served"] > 70
    assert gateway.counts["refused"] >= 2
    assert all(row["cost"] for row in rows)
    assert gateway.last[0] == path
    assert gateway.last[1].get("x-goog-user-project") == ("payer" if "vertex" in model else None)


async def test_credentials_that_are_always_refused_stop_the_run(mock, tmp_path):
    async with cloud(mock.url) as gateway:
        gateway.honours = False
        flags = ["--domain", "hotel", "--concurrency", 1, "--stream"]
        result, _ = await run(gateway, SONNET, tmp_path, *flags)
    assert (result.returncode, gateway.counts["refused"]) == (3, 2)
    assert "rejected the credentials" in result.stderr
    assert "is not streamed" in result.stderr
    assert "[redacted]" in result.stderr
