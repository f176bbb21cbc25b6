"""`run --dry-run`: its figures against real runs, and what it says of them."""

import re

import pytest

from tausweep import load_run
from tausweep.plan.cost.estimate import guess
from tausweep.plan.sweep import Sweep
from tausweep.preflight.forecast import forecast, total
from tausweep.preflight.past_run import PastRun
from tausweep.preflight.report import print_estimate
from tests.support import cli, recorded_provider, reference, reference_json

AIRLINE = {"domain": "airline", "model": "openai/gpt-4o", "trials": 4}
HOTEL = {"domain": "hotel", "model": "openai/gpt-4o", "trials": 10}


def planned(**options):
    return Sweep.new(None, options, keyless=True)


@pytest.fixture
def estimate(capsys):
    def printed(like=None, **options):
        print_estimate(planned(**options), like and str(like))
        return " ".join(capsys.readouterr().out.split())

    return printed


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The 200 published conversations, played by a provider that states a limit."""
    folder = tmp_path_factory.mktemp("like") / "run"
    with recorded_provider("--rpm", 600_000) as provider:
        flags = [part for name, value in AIRLINE.items() for part in (f"--{name}", value)]
        done = cli("run", *flags, "--out", folder, env=provider.env)
    assert done.returncode == 0, done.stderr
    return load_run(folder)


def summed(run, column):
    return sum(run.calls[column].to_pylist())


@pytest.mark.parametrize("domain", ["airline", "retail", "telecom"])
def test_the_guess_is_near_the_tokens_that_openai_counted(domain):
    played = reference_json(f"tau3/recorded/{domain}_gpt-4.1.json.gz")["simulations"]
    uses = guess(planned(domain=f"tau3-{domain}", model="openai/gpt-4.1").plan[0])
    for by, role in (("agent", "assistant"), ("user", "user")):
        messages = [m for each in played for m in each["messages"] if m["role"] == role]
        tokens = sum(m["usage"]["prompt_tokens"] for m in messages if m.get("usage"))
        paid = sum(each[f"{by}_cost"] for each in played) / len(played)
        assert uses[by].input == pytest.approx(tokens / len(played), rel=0.35)
        assert uses[by].cached_cost == pytest.approx(paid, rel=0.3)


def test_the_guess_is_near_a_run_on_the_recorded_provider(recorded):
    shares = forecast(planned(**AIRLINE)).shares
    assert total(shares, "requests") == pytest.approx(recorded.calls.num_rows, rel=0.03)
    # That provider counts a token for every four bytes of the request, which is more than OpenAI.
    assert total(shares, "input") == pytest.approx(summed(recorded, "input_tokens"), rel=0.25)
    assert total(shares, "cost") == pytest.approx(summed(recorded, "cost"), rel=0.25)


def test_like_gives_back_the_earlier_run_and_reprices_it(recorded):
    past_run = PastRun(recorded)
    shares = forecast(planned(**AIRLINE), past_run).shares
    assert total(shares, "requests") == pytest.approx(recorded.calls.num_rows)
    assert total(shares, "input") == pytest.approx(summed(recorded, "input_tokens"))
    assert total(shares, "output") == pytest.approx(summed(recorded, "output_tokens"))
    assert total(shares, "cost") == pytest.approx(summed(recorded, "cost"), rel=0.001)

    mini = {**AIRLINE, "model": "openai/gpt-4o-mini", "trials": 8}
    agent, customer = forecast(planned(**mini), past_run).shares
    assert total([agent], "cost") == pytest.approx(2 * 0.06 * total(shares[:1], "cost"))
    assert total([customer], "cost") == pytest.approx(2 * total(shares[1:], "cost"))


def test_like_says_where_it_does_not_fit(recorded, estimate):
    same = estimate(recorded.path, **AIRLINE)
    assert "from 200 episodes of" in same
    assert "factor of two" not in same

    other = estimate(recorded.path, domain=["airline", "hotel"], model="openai/gpt-4o-mini")
    assert "another model, strategy or policy for the agent on airline, so" in other
    assert "counts no tokens for the agent on hotel, the customer on hotel" in other


def test_like_brings_the_limits_that_the_provider_stated(recorded):
    many = forecast(planned(**{**AIRLINE, "trials": 4000}, concurrency=10**6), PastRun(recorded))
    assert "600,000 requests a minute on openai, as stated" in many.bound.cause


@pytest.mark.parametrize(
    ("limits", "cause", "seconds"),
    [
        ({"rpm": 100, "tpm": 10**9}, "100 requests a minute on openai", 60 * 9900 / 100),
        ({"rpm": 10**6, "concurrency": 5}, "the concurrency of 5", 9900 * 1.3 / 5),
        ({"endpoints": {"openai": {"concurrency": 2}}}, "of 2 on openai", 9900 * 1.3 / 2),
        ({"rpm": 10**6}, "one conversation", 19.8 * 1.3),
    ],
)
def test_the_time_is_that_of_the_limit_that_binds(limits, cause, seconds):
    bound = forecast(planned(**HOTEL, **limits)).bound
    assert cause in bound.cause
    assert bound.seconds == pytest.approx(seconds)


def test_a_token_limit_counts_input_and_output_of_both_parties():
    expected = forecast(planned(**HOTEL, tpm=60_000))
    tokens = total(expected.shares, "input") + total(expected.shares, "output")
    assert expected.bound.seconds == pytest.approx(tokens / 1000)


def test_an_unknown_price_is_never_zero(estimate):
    said = estimate(domain="hotel", model="vllm/mine", user_model="openai/gpt-4o")
    assert "Cost: unknown, as there is no price for vllm/mine" in said
    assert re.search(r" all( \S+){3} unknown unknown", said)
    assert "$0.00" not in said


def test_it_warns_of_a_budget_or_deadline_that_will_bind(estimate):
    assert "stop it early" not in estimate(**HOTEL, budget=10**4, deadline="9h")
    said = estimate(**HOTEL, budget=1, deadline="5m", rpm=10)
    assert "budget of $1.00 will probably" in said
    assert "deadline of 5 minutes will probably" in said


def test_baselines_cost_nothing_and_a_person_takes_an_unknown_time(estimate):
    assert "costs nothing" in estimate(domain="hotel", agent="reference")
    assert "Time: unknown" in estimate(**HOTEL, user="human")


def test_strategies_change_the_guess():
    reference()
    ways = {"agent": ["tool-calling", "few-shot", "react"], "user": ["llm", "verify"]}
    plain, verified, shots, _, react, _ = map(guess, planned(**AIRLINE, **ways).plan)
    assert verified["user"].requests == 2 * plain["user"].requests
    assert shots["agent"].input > 1.5 * plain["agent"].input
    assert react["agent"].input == pytest.approx(plain["agent"].input, rel=0.15)


def test_the_command_needs_no_key_and_sends_and_writes_nothing(tmp_path):
    with recorded_provider() as provider:
        flags = ("--domain", "airline", "--model", "openai/gpt-4o", "--out", "run", "--dry-run")
        mirror = ("--mirror", (tmp_path / "mirror").as_uri())
        done = cli("run", *flags, *mirror, env={"OPENAI_BASE_URL": provider.url}, cwd=tmp_path)
        assert not provider.stats().get("requests")
    assert done.returncode == 0, done.stderr
    assert "Plan: 50 episodes" in done.stdout
    assert not list(tmp_path.iterdir())
