import pytest

from tausweep.analysis.compare.comparison import compare
from tausweep.analysis.compare.pairing import select
from tausweep.analysis.tables.groups import load_groups
from tausweep.errors import UsageError
from tausweep.store.reader import load_run
from tests.engine.analysis.stored import call, group, write_run

GOOD, BAD = "1111 " * 10, "0100 " * 10


@pytest.fixture
def run(tmp_path_factory):
    return lambda *groups: load_groups(load_run(write_run(tmp_path_factory.mktemp("r"), *groups)))


def agents(found):
    return [(pair.domain, pair.baseline.agent, pair.candidate.agent) for pair in found.pairs]


def test_one_agent_a_domain_pairs_whatever_its_model(run):
    before = run(group(GOOD), group(GOOD, domain="bank"))
    after = run(group(BAD, domain="bank", model="x/new"), group(GOOD, model="x/new"))
    found = compare([before], after)
    assert agents(found) == [("bank", "m", "new"), ("shop", "m", "new")]
    assert [pair.verdict.outcome for pair in found.pairs] == ["regressed", "too close to tell"]
    assert found.outcome == "regressed"
    assert found.pairs[0].pass_hat[1].difference == pytest.approx(-0.75)
    assert [change.field for change in found.pairs[0].differences] == ["label", "agent.model"]


def test_several_agents_pair_by_label_and_the_rest_are_named(run):
    before = run(*(group(GOOD, model=f"x/{name}") for name in "abc"))
    after = run(*(group(GOOD, model=f"y/{name}") for name in "dba"))
    found = compare([before], after)
    assert agents(found) == [("shop", "b", "b"), ("shop", "a", "a")]
    assert [sentence.split()[2] for sentence in found.left_out] == ["c", "d"]


def test_one_label_under_two_customers_pairs_like_with_like(run):
    def sweep(order, policy):
        users = {name: {"strategy": "llm", "model": name} for name in order}
        hashes = {"policy": policy}
        return run(*(group(GOOD if n == "a" else BAD, user=users[n], hashes=hashes) for n in order))

    found = compare([sweep("ab", "old")], sweep("ba", "new"))
    assert [pair.pass_hat[1].difference for pair in found.pairs] == [0, 0]


def test_a_pairing_in_doubt_is_refused(run):
    before = run(group(GOOD, model="x/a"), group(GOOD, model="x/b"))
    with pytest.raises(UsageError, match="RUN:LABEL"):
        compare([before], run(group(GOOD)))
    assert select(before, " B ") == select(before, "x/b") == before[1:]
    with pytest.raises(UsageError, match="no agent 'bb': the nearest is 'b'"):
        select(before, "bb")


@pytest.mark.parametrize(
    ("other", "cause", "tasks"),
    [
        (lambda: [group("1111 " * 8)], "tasks differ", 8),
        (
            lambda: [group(GOOD, task=lambda at: {"hash": "new"} if at == 3 else {})],
            "changed: 3",
            9,
        ),
        (lambda: [group(GOOD, rules={"max_steps": 9})], r"rules\.max_steps", 10),
        (lambda: [group(GOOD, hashes={"database": "new"})], r"hashes\.database", 10),
        (lambda: [group(GOOD, split="dev")], "split", 10),
        (lambda: [group(GOOD), group(GOOD, domain="bank")], "domains differ", 10),
    ],
)
def test_other_tasks_or_rules_are_refused_unless_shared(run, other, cause, tasks):
    before, after = run(group(GOOD)), run(*other())
    with pytest.raises(UsageError, match=f"{cause}.*--shared"):
        compare([before], after)
    found = compare([before], after, shared=True)
    assert found.pairs[0].tasks == tasks
    assert found.pairs[0].caveats or found.left_out


def test_nothing_shared_is_refused_regardless(run):
    for other in (group(GOOD, domain="bank"), group(GOOD, task=lambda at: {"hash": "new"})):
        with pytest.raises(UsageError, match="cannot be compared"):
            compare([run(group(GOOD))], run(other), shared=True)


def test_tasks_pair_by_id_in_any_order(run):
    setup, suite, rows = group("0000 1111 1100")
    setup.task_ids.reverse()
    (pair,) = compare([run(group("1111 0000 1111"))], run((setup, suite, rows))).pairs
    assert [(t.task_id, t.baseline, t.candidate) for t in pair.broke] == [("0", (4, 4), (0, 4))]
    assert [task.task_id for task in pair.fixed] == ["1"]
    assert [task.task_id for task in pair.fell] == ["2"]


def test_nights_pool_but_never_two_customers_or_the_candidate_itself(run):
    nights, tonight = [run(group(GOOD)), run(group(BAD))], run(group(BAD))
    (pair,) = compare(nights, tonight).pairs
    assert (pair.baseline.episodes, pair.pass_hat[1].baseline) == (80, 0.625)
    other = run(group(GOOD, user={"strategy": "llm", "model": "x/y"}))
    assert compare([other, *nights], tonight).pairs[0].baseline.episodes == 80
    with pytest.raises(UsageError, match="given twice"):
        compare([*nights, tonight], tonight)


AGENT = {"strategy": "tool-calling", "model": "openai/m"}


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"agent": AGENT | {"sent": {"temperature": 1}}}, "agent.sent.temperature was"),
        ({"agent": AGENT | {"sent": {"reasoning": {"effort": "low"}}}}, "reasoning.effort was"),
        ({"agent": AGENT | {"model": "openai/new"}}, "agent.model was"),
        ({"judge": {"strategy": "judge", "model": "openai/j"}}, "judge was"),
        ({"user": {"strategy": "llm", "model": "openai/customer", "sent": {"top_p": 1}}}, "top_p"),
        ({"hashes": {"policy": "new", "database": "d", "tasks": "t"}}, "the policy changed"),
        ({"setup": {"code": {"agent": {"helper.py": "new"}}}}, "file helper.py changed"),
        ({"setup": {"reported_models": {"agent": ["small"]}}}, "reported_models.agent was"),
    ],
)
def test_a_change_is_named_and_only_baselines_like_the_newest_are_pooled(tmp_path, other, named):
    usual = {"setup": {"code": {"agent": {"helper.py": "a"}}, "reported_models": {"agent": ["m"]}}}

    def night(day, outcomes, changes):
        folder = write_run(tmp_path / str(day), group(outcomes, **usual | changes), day=day)
        return load_groups(load_run(folder))

    old, first, second = night(1, BAD, {}), night(2, GOOD, other), night(3, GOOD, other)
    (caveat,) = compare([old], first).pairs[0].caveats
    assert named in caveat
    found = compare([second, first, old], night(4, GOOD, other | {"seed": 1}))
    (pair,), (sentence,) = found.pairs, found.left_out
    assert (pair.baseline.episodes, pair.pass_hat[1].baseline, pair.caveats) == (80, 1, [])
    assert named in sentence
    assert str(tmp_path / "1") in sentence


def test_cost_and_the_agents_latency(run):
    slow = {"cost": 1.0, "calls": [call(latency=3.0), call("user", latency=50.0)]}
    (pair,) = compare([run(group(GOOD))], run(group(GOOD, episode=lambda *_: slow))).pairs
    assert (pair.baseline.cost_per_episode, pair.candidate.cost_per_episode) == (0.25, 1.0)
    assert (pair.baseline.latency_p50, pair.candidate.latency_p95) == (1.0, 3.0)


@pytest.mark.parametrize("holes", ["000. " * 10, ".... " * 10])
def test_an_incomplete_run_has_no_verdict(run, holes):
    for sides in ((GOOD, holes), (holes, GOOD)):
        found = compare([run(group(sides[0]))], run(group(sides[1])))
        assert (found.complete, found.outcome) == (False, "incomplete")


def test_trials_needed_leave_out_tasks_that_one_side_has_not_run(run):
    def needed(baseline, candidate):
        (pair,) = compare([run(group(baseline))], run(group(candidate))).pairs
        return pair.verdict.trials_needed

    before, after = "1110 " * 5, "1100 " * 5
    assert needed(before * 2, after + ".... " * 5) == needed(before, after)
