"""Have τ³-bench's own `tau2 submit validate` judge our submissions.

Give the path of `tau2`, installed from a checkout at the pinned commit with its data. The mock
plays four trials of banking and of the three other domains, with slips, so that no figure is round.
Nothing leaves this machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

TAUSWEEP = [sys.executable, "-m", "tausweep"]
SUCCESS = "Submission metrics validation successful"
RUNS = {"banking": ["tau3-banking"], "older": ["tau3-airline", "tau3-retail", "tau3-telecom"]}
SWEEP = """
domains = {domains}
agents = ["openai/slip-0.4"]
customers = ["openai/gpt-5.2"]
retrievals = ["{retrieval}"]
trials = 4
endpoints.openai.prices."slip-0.4" = {{ input = 1.37, output = 9.1 }}
"""


def accepts(tau2: str, folder: Path) -> tuple[bool, str]:
    """The validator exits 0 on most failures, so only its last line tells."""
    env = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "COLUMNS": "200"}
    command = [tau2, "submit", "validate", folder]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    warned = "warning" in done.stdout.lower() or "❌" in done.stdout
    return SUCCESS in done.stdout and not warned, done.stdout + done.stderr


def play(folder: Path) -> None:
    mock = [*TAUSWEEP, "mock", "--port", "0", "--lifetime", "1800"]
    mock += [f"--domain={domain}" for domains in RUNS.values() for domain in domains]
    with subprocess.Popen(mock, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            env = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
            for name, domains in RUNS.items():
                retrieval = "bm25" if name == "banking" else "default"
                sweep = folder / f"{name}.toml"
                sweep.write_text(SWEEP.format(domains=domains, retrieval=retrieval), "utf-8")
                command = [*TAUSWEEP, "run", sweep, "--out", folder / name]
                subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)
        finally:
            server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tau2", help="the path of upstream's command")
    tau2 = parser.parse_args().tau2
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        play(folder)
        for names in (["banking"], ["older"], [*RUNS]):
            out = folder / f"{'-'.join(names)}-submission"
            flags = ["--format", "submission", "--submitter", "Example", "--out", out]
            subprocess.run([*TAUSWEEP, "export", *(folder / n for n in names), *flags], check=True)
            passed, output = accepts(tau2, out)
            if not passed:
                sys.exit(f"The validator refused {out.name}:\n{output}")
            print(f"{' and '.join(names)}: {SUCCESS}!", flush=True)
        fields = json.loads((out / "submission.json").read_bytes())
        fields["results"]["airline"]["pass_2"] += 1e-12
        (out / "submission.json").write_text(json.dumps(fields), "utf-8")
        if accepts(tau2, out)[0]:
            sys.exit("The validator took a wrong figure, so this check shows nothing.")
        print("A wrong figure is refused.")


if __name__ == "__main__":
    main()
