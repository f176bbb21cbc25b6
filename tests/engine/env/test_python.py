"""Users' own agents and customers, `tausweep.run`, and the step-by-step environment."""

import asyncio
import gc
import json
import time

import pytest

import tausweep
from tausweep import Message, Task, ToolCall, UsageError
from tests.scripted import ASKS, SOLVES, STOP, in_order, library, only_row, scripted
from tests.support import cli, mock_provider, reference

RENEW = Message.assistant(None, ToolCall("renew", '{"loan_id": "L1", "weeks": 2}'))


async def smallest(view):
    return await view.model(view.messages, tools=view.tools)


def test_the_smallest_agent_behaves_as_tool_calling_does(tmp_path):
    with scripted() as own, scripted() as built_in:
        row = only_row(own.run(tmp_path / "own", agent=smallest))
        built_in.run(tmp_path / "built-in")
    assert own.requests == built_in.requests
    assert (row["reward"], row["agent"]) == (1, "lab/agent+smallest")


async def voting(view):
    drafts = [view.model(view.messages, tools=view.tools, temperature=1.0) for _ in range(3)]
    return (await asyncio.gather(*drafts))[0]


def test_extra_calls_are_billed_journalled_and_kept(tmp_path):
    with scripted(user=[ASKS[0], (401, {})]) as server:
        server.run(tmp_path, agent=voting)
    assert {request["temperature"] for request in server.sent("agent")} == {1.0}
    with scripted() as server:
        row = only_row(server.run(tmp_path, agent=voting, resume=True))
    assert server.sent("agent") == []
    assert (row["requests"], row["cost"], row["reward"]) == (8, pytest.approx(0.016), 1)
    assert sum(call["text"] == SOLVES[1] for call in row["calls"]) == 2


def test_an_agent_cannot_reach_the_task_from_its_view(tmp_path):
    reached = []

    async def prying(view):
        reached.extend(vars(view).values())
        reached.extend(gc.get_referents(view.model.func.__self__.__dict__))
        return "Hello."

    with scripted() as server:
        server.run(tmp_path, agent=prying)
    assert reached
    assert not any(isinstance(each, Task | tausweep.Domain | tausweep.World) for each in reached)
    assert "task 0" not in repr(reached)


@pytest.mark.parametrize(("status", "kind"), [(500, "TransientError"), (413, "RequestRefused")])
def test_an_agent_cannot_turn_a_providers_failure_into_a_score(tmp_path, status, kind):
    async def forgiving(view):
        try:
            return await view.model(view.messages)
        except Exception:
            return "Sorry."

    with scripted([(status, {})]) as server:
        run = server.run(tmp_path, agent=forgiving, endpoints={"lab": {"attempts": 2}})
    assert (run.episodes.num_rows, run.errors()[0]["type"]) == (0, kind)


def test_a_message_that_could_not_be_stored_fails_its_own_episode(tmp_path):
    async def careless(view):
        return Message.assistant(None, ToolCall("renew", {"weeks": 2}, id=7))

    with scripted() as server:
        run = server.run(tmp_path, agent=careless)
    assert "must hold strings" in run.errors()[0]["error"]


def test_a_reply_still_on_its_way_when_its_episode_fails_is_kept(tmp_path):
    def agent(request):
        if request["temperature"] == 0:
            return 413, {}
        time.sleep(0.5)
        return "Slow."

    async def twice(view):
        await asyncio.gather(view.model(view.messages, temperature=1), view.model(view.messages))

    with scripted(agent) as server:
        server.run(tmp_path, agent=twice)
    assert b"Slow." in b"".join(file.read_bytes() for file in (tmp_path / "journal").iterdir())


def test_a_bug_in_an_agent_shows_its_own_traceback_and_stops_the_spending(tmp_path):
    (tmp_path / "helpers.py").write_text("def pick(view):\n    return {}['missing']\n")
    agent = "from helpers import pick\n\nasync def broken(view):\n    return pick(view)\n"
    (tmp_path / "mine.py").write_text(agent)
    with mock_provider("--domain", "hotel") as provider:
        for number, name in enumerate(["mine.py:broken", "mine:broken"]):
            flags = ["--domain", "hotel", "--model", "openai/reference", "--trials", 8]
            result = cli(
                "run", *flags, "--agent", name, "--out", number, cwd=tmp_path, env=provider.env
            )
            assert result.returncode == 3
            assert result.stderr.count('helpers.py", line 2, in pick') == 1
            assert "loop.py" not in result.stderr
            run = tausweep.load_run(tmp_path / str(number))
            assert (run.episodes.num_rows, run.errors()[0]["kind"]) == (0, "ours")
            assert len(run.errors()) < 50


@pytest.mark.parametrize(
    ("source", "name", "said"),
    [
        ("def f(view): ...", "a.py:f", "not async"),
        ("async def f(): ...", "a.py:f", "one argument"),
        ("async def careful(view): ...", "a.py:carful", "nearest is 'careful'"),
        ("import nothing_like_it", "a.py:f", r"a\.py, line 1 \(ModuleNotFoundError"),
        ("", "a.py", "a.py:my_agent"),
        ("", "b.py:f", "no file b.py"),
    ],
)
def test_an_agent_that_cannot_work_is_refused(tmp_path, monkeypatch, source, name, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.py").write_text(source)
    with pytest.raises(UsageError, match=said):
        tausweep.run(domain=library(), model="mock/a", agent=name)


def test_an_own_customer_may_call_a_model_or_not(tmp_path):
    async def curt(view):
        return view.instruction if len(view.messages) == 2 else STOP

    with scripted() as server:
        row = only_row(server.run(tmp_path / "plain", user=curt, user_model=None))
        assert (row["reward"], row["user_model"]) == (1, None)
        assert row["messages"][0]["content"] == "Renew L1 (task 0)."
        assert only_row(server.run(tmp_path / "asking", user=smallest))["requests"] == 4


def test_a_persona_changes_the_customers_prompt_and_nothing_else(tmp_path):
    with scripted() as server:
        run = server.run(tmp_path, persona=["none", "terse", "You are a pirate."], concurrency=1)
    plain, terse, pirate = (r["messages"][0]["content"] for r in server.sent("user")[::2])
    assert terse.startswith(plain)
    assert "pirate" in pirate.removeprefix(plain)
    assert len({json.dumps(request) for request in server.sent("agent")}) == 2
    assert [s.measured.persona for s in run.record.setups] == [None, "terse", "You are a pirate."]
    assert len({setup.measured.hashes["tasks"] for setup in run.record.setups}) == 1


@pytest.mark.parametrize(
    ("domain", "tasks", "idle"),
    [
        ("hotel", 50, 0),
        ("airline", 50, 19),
        ("retail", 115, 7),
        ("tau3-airline", 50, 23),
        ("tau3-retail", 114, 11),
        ("tau3-telecom", 114, 0),
    ],
)
def test_baselines_need_no_model(tmp_path, domain, tasks, idle):
    if domain != "hotel":
        reference()
    run = tausweep.run(domain=domain, agent=["reference", "noop"], out=tmp_path)
    passed = run.episodes.group_by("agent").aggregate([("reward", "sum")]).to_pydict()
    assert dict(zip(*passed.values(), strict=True)) == {"reference": tasks, "noop": idle}
    assert run.calls.num_rows == 0


def test_a_person_plays_the_customer(tmp_path):
    flags = ["--domain", "hotel", "--task-ids", "0", "--user", "human", "--model", "openai/agent"]
    with scripted(["\x1b[2JWho are you?", "Goodbye."]) as server:
        env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "k"}
        cut = cli("run", *flags, "--out", tmp_path, stdin="Hello\n", env=env)
        assert cut.returncode == 3
        result = cli("resume", tmp_path, stdin=f"Hello\n\nAda\n{STOP}\n", env=env)
    assert (result.returncode, len(server.requests)) == (0, 2)
    assert tausweep.load_domain("hotel").task("0").instruction in result.stderr
    assert "\\x1b[2JWho are you?" in result.stderr
    said = [m["content"] for m in only_row(tausweep.load_run(tmp_path))["messages"]]
    assert said[::2] == ["Hello", "Ada", STOP]


async def test_a_sweep_runs_on_a_loop_that_is_running_and_survives_cancelling(tmp_path):
    with scripted() as server:
        options = server.options(tmp_path, domain=library())
        with pytest.raises(UsageError, match="run_async"):
            tausweep.run(**options)
        usual, server.models["agent"] = server.models["agent"], server.hang
        running = asyncio.create_task(tausweep.run_async(**options))
        while not server.sent("agent"):
            await asyncio.sleep(0.01)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        server.models["agent"] = usual
        run = await tausweep.run_async(**options, resume=True)
    assert (only_row(run)["reward"], len(server.sent("user"))) == (1, 2)


def environment(server, domain=None, **lab):
    endpoints = {"lab": server.endpoint(**lab)}
    return tausweep.Environment(domain or library(), user_model="lab/user", endpoints=endpoints)


async def test_a_rollout_forks_in_mid_conversation():
    with scripted() as server:
        async with environment(server) as env:
            rollout = await env.reset("0")
            assert [m.role for m in rollout.messages] == ["system", "user"]
            (result,) = await rollout.step(RENEW)
            assert (result.content, rollout.reward) == ('{"weeks": 5}', None)
            twice, silent = rollout.fork(), rollout.fork()
            await twice.step(RENEW)
            await asyncio.gather(rollout.step("5."), twice.step("5."), silent.step("Done."))
            with pytest.raises(UsageError, match="over"):
                await rollout.step("More?")
    assert [each.reward for each in (rollout, twice, silent)] == [1, 0, 0]
    assert twice.world.changes() == {"loans": {"L1": {"weeks": 7}}}
    assert env.cost == pytest.approx(4 * 0.002)


async def test_a_customers_draws_go_on_from_step_to_step_and_into_forks():
    async def dice(view):
        return str(view.random.random())

    async with tausweep.Environment(library(), user=dice) as env:
        rollout = await env.reset("0")
        fork = rollout.fork()
        assert await rollout.step("Again.") == await fork.step("Again.")
    assert rollout.messages[1] != rollout.messages[3]


async def test_a_failed_step_leaves_the_rollout_as_it_was():
    with scripted(user=in_order([ASKS[0], (500, {}), STOP])) as server:
        async with environment(server, attempts=1) as env:
            rollout = await env.reset(0)
            with pytest.raises(tausweep.TausweepError):
                await rollout.step("Hello.")
            assert len(rollout.messages) == 2
            await rollout.step("Hello.")
    assert (rollout.done, rollout.stop) == (True, "user_stop")


async def test_thousands_of_rollouts_at_once(monkeypatch):
    async def refuse(env, number):
        rollout = await env.reset(env.task_ids[number % 50], trial=number // 50)
        while not rollout.done:
            await rollout.step("No.")
        return rollout.reward

    with mock_provider("--domain", "hotel") as provider:
        monkeypatch.setenv("MOCK_BASE_URL", provider.url)
        async with tausweep.Environment("hotel", user_model="mock/reference") as env:
            assert await asyncio.gather(*(refuse(env, n) for n in range(2000))) == [0] * 2000
