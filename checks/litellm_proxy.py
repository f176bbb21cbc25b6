"""Run the published airline row through a real LiteLLM proxy, whole and streamed.

Give the path of `litellm`, from an environment of its own with `litellm[proxy]`. Behind the proxy,
`tausweep mock --replay` serves GPT-4o's recorded conversations. Nothing leaves this machine.
"""

import argparse
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tausweep

TAUSWEEP = [sys.executable, "-m", "tausweep"]
TASKS, PUBLISHED = 50, [0.42, 0.273, 0.22, 0.2]
STARTING_SECONDS, LONGEST_SECONDS = 300, 3600
QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR"}


@contextmanager
def running(command: Sequence[object], **more: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(list(map(str, command)), text=True, **more) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def proxy(litellm: str, upstream: str, key: str, folder: Path) -> Iterator[str]:
    served = {"model": "openai/gpt-4o", "api_base": upstream, "api_key": "none"}
    config = {
        "model_list": [{"model_name": "gpt-4o", "litellm_params": served}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": key},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [litellm, "--config", "config.yaml", "--host", "127.0.0.1", "--port", port]
    log, until = folder / "proxy.log", time.monotonic() + STARTING_SECONDS
    with (
        log.open("w") as out,
        running(command, env=os.environ | QUIET, cwd=folder, stdout=out, stderr=out) as process,
    ):
        while not listens(port):
            if process.poll() is not None or time.monotonic() > until:
                raise SystemExit(f"The proxy did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def play(url: str, key: str, flag: str, tasks: int, run: Path) -> list[float]:
    """Give pass^k, once every reply has been seen to be priced, and streamed or not as asked."""
    env = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": key}
    flags = ["--domain", "airline", "--model", "openai/gpt-4o", "--trials", "4", flag]
    flags += ["--num-tasks", str(tasks), "--concurrency", "16", "--out", str(run)]
    subprocess.check_output([*TAUSWEEP, "run", *flags], env=env, timeout=LONGEST_SECONDS)
    report = subprocess.check_output([*TAUSWEEP, "report", str(run), "--json"])
    figures = [round(value, 3) for value in json.loads(report)["groups"][0]["pass_hat"].values()]
    calls = tausweep.load_run(run).calls
    streamed, priced = (len(calls) - calls[name].null_count for name in ("first_token", "cost"))
    print(f"{run.name}: {figures}, from {len(calls)} replies, {streamed} streamed, {priced} priced")
    if (streamed, priced) != (len(calls) if flag == "--stream" else 0, len(calls)):
        raise SystemExit("Some replies lack a cost, or did not come as they were asked for.")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("litellm", type=os.path.abspath)
    parser.add_argument(
        "--num-tasks", type=int, default=TASKS, help="fewer are compared with a direct run"
    )
    given, key = parser.parse_args(), f"sk-{secrets.token_hex(16)}"
    provider = [*TAUSWEEP, "mock", "--replay", "--port", 0, "--lifetime", 2 * LONGEST_SECONDS]
    with tempfile.TemporaryDirectory() as name, running(provider, stdout=subprocess.PIPE) as mock:
        assert mock.stdout
        folder, upstream, tasks = Path(name), mock.stdout.readline().strip(), given.num_tasks
        with proxy(given.litellm, upstream, key, folder) as url:
            streamed = play(url, key, "--stream", tasks, folder / "streamed")
            whole = play(url, key, "--no-stream", tasks, folder / "whole")
        expected = PUBLISHED
        if tasks < TASKS:
            expected = play(upstream, key, "--no-stream", tasks, folder / "direct")
    sys.exit(not streamed == whole == expected)


if __name__ == "__main__":
    main()
