import pytest

from tausweep.analysis.profile.usage import profile
from tausweep.analysis.tables.groups import load_groups
from tausweep.report.output import as_markdown
from tausweep.report.profile.usage import money
from tausweep.store.reader import load_run
from tests.engine.analysis.stored import call, group, write_run


def profiled(folder, episode, launch=None):
    run = write_run(folder, group("11111 " * 4, episode=episode), launch=launch)
    return profile(load_groups(load_run(run)))


def test_money_by_party_and_task(tmp_path):
    def episode(task, trial):
        calls = [call(cost=float(task), cached_tokens=400), call("user", cost=0.5, spent=not trial)]
        return {"calls": calls, "cost": task + 0.5}

    found = profiled(tmp_path, episode)
    agent, customer = found.usage
    assert (agent.model, agent.cost, agent.cached_tokens) == ("openai/m", 30, 8000)
    assert (customer.model, customer.cost, found.cost) == ("openai/customer", 10, 40)
    assert (found.unusable_requests, found.unusable_cost) == (4, 2)
    assert [(task.task_id, task.cost) for task in found.dearest_tasks[:2]] == [
        ("3", 17.5),
        ("2", 12.5),
    ]


def test_what_is_unknown_is_null(tmp_path):
    unknown = call(cost=None, input_tokens=None, output_tokens=None)
    found = profiled(tmp_path, lambda *_: {"calls": [unknown], "cost": None})
    assert (found.cost, found.usage[0].cost, found.usage[0].input_tokens) == (None, None, None)
    assert (found.unpriced_requests, found.dearest_tasks) == (20, [])


def test_a_run_with_no_calls_has_no_bottleneck(tmp_path):
    found = profiled(tmp_path, lambda *_: {"calls": [], "duration": None})
    assert (found.requests, found.timeline, found.bottleneck) == (0, None, None)


def test_the_pause_before_a_resume_is_not_running_time(tmp_path):
    found = profiled(
        tmp_path, lambda task, _: {"calls": [call(at=86400 * (task > 1), latency=5.0)]}
    )
    assert found.seconds == pytest.approx(10)
    assert sum(found.timeline.requests_per_second) * found.timeline.step == pytest.approx(20)


# Twenty requests of 1,050 tokens end within ten seconds: 120 and 126,000 a minute.
@pytest.mark.parametrize(
    ("timing", "launch", "name", "setting"),
    [
        (
            {"queue_wait": 9},
            {"endpoints": {"openai": {"rpm": 125, "tpm": 1e7}}},
            "limiter",
            "--rpm",
        ),
        (
            {"queue_wait": 9},
            {"endpoints": {"openai": {"rpm": 900, "tpm": 13e4}}},
            "limiter",
            "--tpm",
        ),
        ({"latency": 10}, {"endpoints": {"openai": {"rpm": 125}}}, "limiter", "--rpm"),
        (
            {"queue_wait": 9},
            {"endpoints": {"openai/m": {"learned": {"input_tokens": 125e3}}}},
            "rate limit",
            "caching",
        ),
        ({"retry_wait": 9, "attempts": 3, "rate_limited": 2}, {}, "rate limit", "--rpm"),
        ({"retry_wait": 9, "attempts": 2, "timeouts": 1}, {}, "retries", "--concurrency"),
        (
            {"latency": 10},
            {"ended": "2030-01-01T00:00:10Z", "cpu_seconds": 9},
            "engine",
            "--workers",
        ),
        ({"latency": 1}, {}, "engine", "your own tools"),
        (
            {"latency": 10},
            {"ended": "2030-01-01T00:00:02Z", "cpu_seconds": 1.8, "peak_in_flight": 20},
            "provider",
            "caching",
        ),
        ({"latency": 10}, {"concurrency": 4, "peak_in_flight": 4}, "concurrency", "--concurrency"),
        ({"latency": 10}, {"peak_in_flight": 20}, "provider", "caching"),
    ],
)
def test_the_bottleneck_and_its_remedy(tmp_path, timing, launch, name, setting):
    found = profiled(tmp_path, lambda *_: {"calls": [call(**timing)], "duration": 10.0}, launch)
    assert found.bottleneck.name == name
    assert setting in found.bottleneck.remedy
    assert sum(vars(found.time).values()) == pytest.approx(200)


def priced(task, trial, surcharge=1):
    """At $2, $0.50, $2.50 and $8 a million: uncached, cached, written and output."""
    plain, cached, written, output = 900 + 70 * trial**2, 1024 * task, 300 * (trial % 2), 9 + trial
    cost = (2 * plain + 0.5 * cached + 2.5 * written + 8 * output) * surcharge / 1e6
    tokens = {"cached_tokens": cached, "cache_write_tokens": written, "output_tokens": output}
    return {"calls": [call(input_tokens=plain + cached + written, cost=cost, **tokens)]}


def test_what_each_kind_of_token_cost(tmp_path):
    found = profiled(tmp_path, priced)
    expected = [26_400 * 2e-6, 30_720 * 0.5e-6, 2400 * 2.5e-6, 220 * 8e-6]
    assert list(vars(found.usage[0].token_costs).values()) == pytest.approx(expected)
    assert r"| \$0.0528 | \$0.0154 | \$0.0060 | \$0.0018 |" in as_markdown(money(found))


@pytest.mark.parametrize(
    "episode",
    [
        lambda task, trial: priced(task, trial, surcharge=1 + (task == 3)),
        lambda task, _: priced(task, 0),  # uncached input and output are always in proportion
        lambda task, trial: priced(task, trial) if task else {"calls": [call(cost=None)]},
        lambda task, _: {"calls": [call(cached_tokens=None, cost=1.0 + task)]},
    ],
)
def test_costs_are_not_split_by_guesswork(tmp_path, episode):
    assert profiled(tmp_path, episode).usage[0].token_costs is None


def test_large_token_counts_add_up_exactly(tmp_path):
    found = profiled(tmp_path, lambda *_: {"calls": [call(input_tokens=9_999_999)] * 7})
    assert found.usage[0].input_tokens == 140 * 9_999_999
