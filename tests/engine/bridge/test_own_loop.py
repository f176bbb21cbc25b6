"""An agent that calls its tools itself, and how its own failures are scored."""

import asyncio
from dataclasses import replace
from functools import partial

import pytest
from typer.testing import CliRunner

import tausweep
from tausweep import GiveUp, Message, Rules, Tool, ToolCall, tool
from tausweep.cli.app import build
from tests.scripted import get_loan, library, only_row, renew, scripted

RENEWAL = {"loan_id": "L1", "weeks": 2}
DONE = "It now runs 5 weeks."


def run(agent, out, domain=None, **options):
    with scripted() as server:
        return server.run(out, domain, agent=agent, **{"model": None} | options)


@tool(ends=True)
def transfer(db):
    """Hand over."""
    return "Transferred."


@pytest.mark.parametrize("every_turn", [False, True])
@pytest.mark.parametrize("max_steps", [1, 2, 3, 4, 5, 30])
def test_calls_are_the_same_steps_as_returned_ones(max_steps, every_turn, tmp_path):
    steps = [("get_loan", '{"loan_id": "L9"}'), ("renew", '{"loan_id": "L1", "weeks": 2}')]

    async def returning(view):
        made = sum(message.role == "tool" for message in view.messages)
        return Message.assistant(None, ToolCall(*steps[made])) if made < len(steps) else DONE

    async def looping(view):
        assert await view.call(*steps[0]) == "Error: no such loan"
        assert await view.call("renew", RENEWAL) == view.messages[-1].text == '{"weeks": 5}'
        return DONE

    domain = library(rules=replace(Rules(), max_steps=max_steps, every_turn_is_a_step=every_turn))
    rows = [only_row(run(each, tmp_path / each.__name__, domain)) for each in (returning, looping)]
    first, second = ({k: row[k] for k in ("messages", "stop", "steps", "reward")} for row in rows)
    assert first == second
    assert max_steps < 30 or first["reward"] == 1


@pytest.mark.parametrize("how", ["directly", "in a task", "catching everything"])
def test_an_ending_unwinds_the_agent(how, tmp_path):
    seen = []

    async def agent(view):
        try:
            await view.call("renew", RENEWAL)
            ending = view.call("transfer", {})
            if how == "in a task":
                await asyncio.gather(ending, asyncio.sleep(60), return_exceptions=True)
            else:
                await ending
            seen.append("went on")
        except BaseException:
            if how != "catching everything":
                raise
            await view.call("renew", RENEWAL)
        finally:
            seen.append("cleaned up")

    row = only_row(run(agent, tmp_path, library(tools=[get_loan, renew, transfer])))
    assert (row["stop"], seen) == ("transfer", ["cleaned up"])
    assert [m["content"] for m in row["messages"][-3::2]] == ['{"weeks": 5}', "Transferred."]


@pytest.mark.parametrize("works", [True, False])
def test_a_tool_that_fetches_and_its_failure_which_the_agent_cannot_hide(works, tmp_path):
    @partial(Tool, fetches=True)
    async def search(context, query: str):
        """Search."""
        await asyncio.sleep(0)
        return query.upper() if works else 1 / 0

    async def agent(view):
        found = view.call("search", {"query": "a"}), view.call("search", {"query": "b"})
        return str(await asyncio.gather(*found, return_exceptions=True))

    domain = library(tools=[get_loan, renew, search])
    result = run(agent, tmp_path, domain)
    if works:
        assert only_row(result)["messages"][-2]["content"] == "['A', 'B']"
    else:
        assert [(e["type"], e["by"]) for e in result.errors()] == [("ZeroDivisionError", None)]


@pytest.mark.parametrize("show", [repr, list])
def test_show_gets_a_result_as_the_journal_gives_it_back_and_must_make_text(show, tmp_path):
    @partial(Tool, fetches=True, show=show)
    async def search(context):
        """Search."""
        return {1: (0.5, "a")}

    async def agent(view):
        return await view.call("search", {})

    result = run(agent, tmp_path, library(tools=[get_loan, renew, search]))
    if show is repr:
        assert only_row(result)["messages"][-2]["content"] == "{'1': [0.5, 'a']}"
    else:
        assert ["must return a string, not ['1']" in e["error"] for e in result.errors()] == [True]


@pytest.mark.parametrize("grouped", [False, True])
def test_giving_up_is_a_scored_zero(grouped, tmp_path):
    async def agent(view):
        await view.call("renew", RENEWAL)
        raise ExceptionGroup("tasks", [GiveUp("Lost.")]) if grouped else GiveUp("Lost.")

    row = only_row(run(agent, tmp_path))
    assert (row["stop"], row["reward"], row["messages"][-1]["content"]) == ("gave_up", 0, "Lost.")


def test_a_view_outside_a_run_says_so():
    with pytest.raises(tausweep.UsageError, match="belongs to no run"):
        _ = tausweep.AgentView([], [], None, "", "").base_url


class TooManyTurns(LookupError):
    pass


@pytest.mark.parametrize("named", ["KeyError, agents.TooManyTurns", ["LookupError"]])
def test_a_named_exception_is_scored_and_makes_another_setup(named, tmp_path):
    async def agent(view):
        raise TooManyTurns("10 turns")

    scored, crashed = run(agent, tmp_path / "a", give_up_on=named), run(agent, tmp_path / "b")
    row = only_row(scored)
    assert (row["stop"], row["messages"][-1]["content"]) == ("gave_up", "TooManyTurns: 10 turns")
    assert crashed.episodes.num_rows == 0
    assert scored.record.setups[0].id != crashed.record.setups[0].id


def test_naming_every_exception_does_not_score_the_providers_failure(tmp_path):
    async def agent(view):
        try:
            return await view.model(view.messages)
        except tausweep.TausweepError:
            raise RuntimeError from None

    with scripted([(401, {"error": {"message": "Incorrect API key"}})]) as server:
        assert server.run(tmp_path, agent=agent, give_up_on="Exception").episodes.num_rows == 0


def shown(*arguments):
    return " ".join(CliRunner().invoke(build(), list(map(str, arguments))).output.split())


def test_the_report_counts_crashes_and_the_viewer_shows_inner_calls(tmp_path):
    tries = []

    async def agent(view):
        tries.append(await view.model([Message.user("Which desk?")]))
        await view.call("renew", RENEWAL)
        return DONE if len(tries) > 1 else 1 / 0

    with scripted(["The loans desk."]) as server:
        for _ in range(2):
            server.run(
                tmp_path, library(2), agent=agent, keep="prompts", resume=True, concurrency=1
            )
    assert "1 episode had another try after the agent crashed" in shown("report", tmp_path)
    for task in "01":
        under = shown("view", tmp_path, "--task", task).partition("[1]")[2].partition("[2]")[0]
        assert all(text in under for text in ("renew", "The loans desk.", "Which desk?"))
