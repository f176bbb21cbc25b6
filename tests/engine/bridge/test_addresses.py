"""The base URL and the MCP server, through the vendors' own clients, and what they refuse."""

import asyncio
import json
from contextlib import suppress

import aiohttp
import anthropic
import openai
import pytest
from mcp import Client

import tausweep
from tausweep.bridge.server import MAX_BODY_BYTES
from tests.engine.bridge.test_own_loop import DONE, RENEWAL, transfer
from tests.scripted import (
    KEY,
    OVERFLOW,
    completion,
    get_loan,
    in_order,
    library,
    only_row,
    renew,
    scripted,
)
from tests.support import mock_provider

HELLO = [{"role": "user", "content": "Hello"}]
TOKENS = {"input_tokens": 1000, "output_tokens": 100}
PART = {"type": "output_text", "text": DONE, "annotations": []}
ITEM = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [PART]}
REPLIES = {
    "chat/completions": completion(DONE)[1] | {"id": "c", "created": 1},
    "responses": {"id": "r", "status": "completed", "output": [ITEM], "usage": TOKENS},
    "messages": {
        **{"id": "m", "type": "message", "role": "assistant", "model": "agent"},
        **{"content": [{"type": "text", "text": DONE}], "stop_reason": "end_turn", "usage": TOKENS},
    },
}


async def ask(view, route="chat/completions", stream=False, said=HELLO):
    vendor = anthropic.AsyncAnthropic if route == "messages" else openai.AsyncOpenAI
    async with vendor(base_url=view.base_url, api_key=view.api_key) as client:
        asked = {"model": view.model_name, "extra_body": {"own": 7}}
        if route == "messages":
            if not stream:
                reply = await client.messages.create(messages=said, max_tokens=9, **asked)
                return reply.content[0].text
            async with client.messages.stream(messages=said, max_tokens=9, **asked) as events:
                return await events.get_final_text()
        if route == "responses":
            if not stream:
                return (await client.responses.create(input=said, **asked)).output_text
            async with client.responses.stream(input=said, **asked) as events:
                return (await events.get_final_response()).output_text
        reply = await client.chat.completions.create(messages=said, stream=stream, **asked)
        if stream:
            return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])
        return reply.choices[0].message.content


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", REPLIES)
def test_a_request_is_retried_billed_and_never_paid_twice(route, stream, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_KEY", KEY)
    keys = []

    async def agent(view):
        keys.append(view.api_key)
        await view.call("renew", RENEWAL)
        # The addresses differ in the second launch.
        said = await ask(view, route, stream, [{"role": "user", "content": view.mcp_url}])
        return said if len(keys) > 1 else 1 / 0

    with scripted(in_order([(503, {}), (200, REPLIES[route])])) as server:
        options = {"agent": agent, "endpoints": {"lab": {"key_env": "LAB_KEY"}}}
        assert not server.run(tmp_path, **options).complete
        row = only_row(server.run(tmp_path, resume=True, **options))
    assert (row["reward"], row["flags"], row["cost"]) == (1, [], pytest.approx(3 * 0.002))
    (call,) = (call for call in row["calls"] if call["by"] == "agent")
    assert (call["attempts"], call["input_tokens"], call["led_to"]) == (2, 1000, 3)
    sent = server.sent("agent")[1]
    assert (sent["own"], bool(sent.get("stream")), "temperature" in sent) == (7, False, False)
    assert server.paths[2] == f"/v1/{route}"
    assert KEY in json.dumps(server.headers[2])
    assert len({KEY, *keys}) == 3
    assert keys[0] not in json.dumps(server.headers)


@pytest.mark.parametrize(
    ("answer", "caught", "stops"),
    [
        (OVERFLOW, False, ["context_overflow"]),
        (OVERFLOW, True, ["user_stop"]),
        ((401, {"error": {"message": "Incorrect API key"}}), True, []),
    ],
)
def test_a_refusal_counts_as_it_does_through_view_model(answer, caught, stops, tmp_path):
    async def agent(view):
        await ask(view)
        with suppress(*[openai.BadRequestError] * caught):
            await ask(view)
        return DONE

    with scripted(in_order([DONE, answer])) as server:
        assert server.run(tmp_path, agent=agent).episodes["stop"].to_pylist() == stops


def test_a_reply_in_flight_when_the_episode_ends_is_billed(tmp_path):
    async def agent(view):
        view.memory["asking"] = asyncio.create_task(ask(view))
        while not server.sent("agent"):
            await asyncio.sleep(0.01)
        asyncio.get_running_loop().call_later(0.05, server.over.set)
        await view.call("transfer")

    with scripted(lambda request: server.over.wait(60) and DONE) as server:
        row = only_row(server.run(tmp_path, library(tools=[renew, transfer]), agent=agent))
    assert (row["stop"], row["cost"]) == ("transfer", pytest.approx(2 * 0.002))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_tools_over_mcp(mode, tmp_path):
    seen = {}

    async def agent(view):
        async with Client(view.mcp_url, mode=mode) as client:
            listed = (await client.list_tools()).tools
            assert [t.input_schema for t in listed] == [
                t["function"]["parameters"] for t in view.tools
            ]
            seen[view.episode_id] = (await client.call_tool("renew", RENEWAL)).content[0].text
            await client.call_tool("transfer", {})
            await asyncio.sleep(60)

    with scripted() as server:
        run = server.run(tmp_path, library(3, tools=[get_loan, renew, transfer]), agent=agent)
    assert run.episodes["stop"].to_pylist() == ["transfer"] * 3
    assert seen == dict.fromkeys(run.episodes["episode_id"].to_pylist(), '{"weeks": 5}')


def test_what_is_refused(tmp_path):
    tokens, statuses = [], {}
    good = json.dumps({"model": "agent", "messages": HELLO})

    async def chunks():
        for _ in range(33):
            yield bytes(MAX_BODY_BYTES // 32)

    async def agent(view):
        tokens.append(view.api_key)
        assert view.base_url.startswith("http://127.0.0.1:")
        if len(tokens) == 1:
            return DONE
        finished, live = tokens
        async with aiohttp.ClientSession() as session:

            async def post(token, data, **headers):
                found = []
                chat, mcp = f"{view.base_url}/chat/completions", view.mcp_url.replace(live, token)
                for url in (chat, mcp):
                    sent = {"Authorization": f"Bearer {token}", **headers}
                    body = data() if callable(data) else data
                    async with session.post(url, data=body, headers=sent) as reply:
                        found.append(reply.status)
                return found

            statuses["wrong"] = await post("tausweep-wrong", good)
            statuses["finished"] = await post(finished, good)
            statuses["page"] = await post(live, good, Origin="http://localhost:3000")
            statuses["large"] = await post(live, chunks)
            for bad in ("{", "[]", '{"model": 1}', "[" * 100_000):
                assert (await post(live, bad))[0] == 400
        return DONE

    with scripted() as server:
        assert server.run(tmp_path, library(2), agent=agent, concurrency=1).complete
    expected = {"wrong": 401, "finished": 401, "page": 403, "large": 413}
    assert statuses == {name: [status] * 2 for name, status in expected.items()}
    assert server.sent("agent") == []


async def test_the_mock_plays_responses_and_messages(tmp_path, monkeypatch):
    from agents import Agent, OpenAIResponsesModel, Runner
    from agents.mcp import MCPServerStreamableHttp

    async def responses(view):
        tools = MCPServerStreamableHttp({"url": view.mcp_url}, client_session_timeout_seconds=60)
        async with (
            tools,
            openai.AsyncOpenAI(base_url=view.base_url, api_key=view.api_key) as client,
        ):
            model = OpenAIResponsesModel(view.model_name, client)
            support = Agent("support", instructions=view.policy, model=model, mcp_servers=[tools])
            heard = {"role": "user", "content": view.messages[-1].text}
            result = Runner.run_streamed(support, [*view.memory.get("items", []), heard])
            assert [event async for event in result.stream_events()]
        view.memory["items"] = result.to_input_list()
        return result.final_output

    async def messages(view):
        history = view.memory.setdefault("history", [])
        heard, tools = view.messages[-1].text, [{"name": "any", "input_schema": {}}]
        asked = {"model": view.model_name, "max_tokens": 99, "system": view.policy, "tools": tools}
        async with anthropic.AsyncAnthropic(base_url=view.base_url, api_key=view.api_key) as client:
            while True:
                history.append({"role": "user", "content": heard})
                (block,) = (await client.messages.create(messages=history, **asked)).content
                history.append({"role": "assistant", "content": [block]})
                if block.type == "text":
                    return block.text
                result = await view.call(block.name, block.input)
                heard = [{"type": "tool_result", "tool_use_id": block.id, "content": result}]

    with mock_provider("--domain", "hotel") as mock:
        monkeypatch.setenv("MOCK_BASE_URL", mock.url)
        options = {"domain": "hotel", "model": "mock/reference", "num_tasks": 2, "out": tmp_path}
        run = await tausweep.run_async(agent=[responses, messages], **options)
        stats = mock.stats()
    assert run.episodes["reward"].to_pylist() == [1] * 4
    assert sum(run.calls["input_tokens"].to_pylist()) == stats["prompt_tokens"]


def test_a_request_that_its_client_sends_again_is_sampled_once(tmp_path):
    async def agent(view):
        async with openai.AsyncOpenAI(base_url=view.base_url, api_key=view.api_key) as client:
            for count in "01":
                reply = await client.chat.completions.create(
                    model="agent", messages=HELLO, extra_headers={"x-stainless-retry-count": count}
                )
        return reply.choices[0].message.content

    with scripted(in_order(["First.", "Second."])) as server:
        row = only_row(server.run(tmp_path, agent=agent))
    assert (row["messages"][1]["content"], len(server.sent("agent"))) == ("First.", 1)


@pytest.mark.parametrize("field", [{"n": 2}, {"background": True}])
def test_a_request_that_cannot_be_served_is_not_scored_though_the_agent_goes_on(field, tmp_path):
    async def agent(view):
        async with openai.AsyncOpenAI(base_url=view.base_url, api_key=view.api_key) as client:
            with suppress(openai.BadRequestError):
                await client.chat.completions.create(
                    model="agent", messages=HELLO, extra_body=field
                )
        return "Sorry."

    with scripted() as server:
        run = server.run(tmp_path, agent=agent)
    assert (run.episodes.num_rows, server.sent("agent")) == (0, [])
    assert "n or background" in run.errors()[0]["error"]


def test_a_streamed_call_with_no_arguments_is_passed_on(tmp_path):
    bare = {"content": None, "tool_calls": [{"id": "a", "function": {"name": "get_loan"}}]}

    async def agent(view):
        return await ask(view, stream=True) + DONE

    with scripted([bare]) as server:
        assert server.run(tmp_path, agent=agent).complete
    assert len(server.sent("agent")) == 1
