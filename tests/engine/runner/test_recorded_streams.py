"""The published airline row, streamed in each format through a gateway that breaks streams."""

import asyncio
import json
import random
import runpy
from collections import Counter, defaultdict
from types import SimpleNamespace

import orjson
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

import tausweep
from tausweep.models.streams import to_events
from tests.engine.models.wire_kit import APIS, chat_call, chat_reply, output_text
from tests.recorded import REQUESTS, assert_each_once_with_its_recordings_reward
from tests.support import shared_tool

ERROR = b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error"}}\n\n'


def from_responses(request):
    messages = [{"role": "system", "content": request["instructions"]}]
    for item in request["input"]:
        if item.get("type") == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            messages[-1]["tool_calls"] = [chat_call(name=item["name"], id=item["call_id"])]
        elif item.get("type") == "function_call_output":
            messages.append(result(item["call_id"], item["output"]))
        else:
            text = item["content"]
            text = text if isinstance(text, str) else text[0]["text"]
            messages.append({"role": item["role"], "content": text})
    return messages


def from_anthropic(request):
    messages = [{"role": "system", "content": request["system"][0]["text"]}]
    for turn in request["messages"]:
        message = {"role": turn["role"]}
        for block in turn["content"]:
            if block["type"] == "tool_use":
                message["tool_calls"] = [chat_call(name=block["name"], id=block["id"])]
            elif block["type"] == "tool_result":
                message = result(block["tool_use_id"], block.get("content"))
            else:
                message["content"] = block["text"]
        messages.append(message)
    return messages


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def reply_in(api, message):
    if api == "chat":
        return chat_reply(usage={"prompt_tokens": 9, "completion_tokens": 2}, **message)
    texts = [message["content"]] if message.get("content") else []
    calls = [(call["id"], call["function"]) for call in message.get("tool_calls") or ()]
    body = {"usage": {"input_tokens": 9, "output_tokens": 2}}
    if api == "responses":
        called = [{"type": "function_call", "call_id": id, **function} for id, function in calls]
        return body | {"status": "completed", "output": [*map(output_text, texts), *called]}
    blocks = [{"type": "text", "text": text} for text in texts]
    for id, function in calls:
        given = json.loads(function["arguments"])
        blocks.append({"type": "tool_use", "id": id, "name": function["name"], "input": given})
    return body | {"stop_reason": "end_turn", "content": blocks}


class Gateway:
    def __init__(self, api):
        options = SimpleNamespace(seed=0, rpm=None, tpm=None, strict=True, any_task=False)
        self.provider = runpy.run_path(shared_tool("recorded_provider"))["Provider"](options)
        self.api, self.random, self.broken = api, random.Random(0), Counter()
        # Recordings are handed out in turn, so the reply of a broken stream goes to its retry.
        self.undelivered = defaultdict(list)

    def answer(self, raw):
        if self.undelivered.get(raw):
            return self.undelivered[raw].pop()
        request = orjson.loads(raw)
        assert request["stream"] is True
        if self.api != "chat":
            translate = from_responses if self.api == "responses" else from_anthropic
            tools = request.get("tools") and self.provider.tools
            request = {"messages": translate(request), "tools": tools}
        return to_events(self.api, reply_in(self.api, self.provider.next_message(request, raw)))

    async def __call__(self, request):
        raw, rng = await request.read(), self.random
        events, fault = self.answer(raw), None
        sent = b"".join(events)
        if rng.random() < 0.1:
            fault = rng.choice(["closed", "reset", "error"])
            self.broken[fault] += 1
            self.undelivered[raw].append(events)
            sent = sent[: rng.randrange(len(sent.removesuffix(b"data: [DONE]\n\n")))]
            if fault == "error":
                sent = b"".join(events[: rng.randrange(len(events) - 1)]) + ERROR
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        cuts = sorted(rng.randint(0, len(sent)) for _ in range(2))
        for start, end in zip([0, *cuts], [*cuts, len(sent)], strict=True):
            await response.write(sent[start:end])
            await asyncio.sleep(0)
        if fault == "reset":
            request.transport.abort()
        return response


@pytest.mark.parametrize("api", APIS)
async def test_the_published_row(api, tmp_path):
    gateway = Gateway(api)
    async with RawTestServer(gateway) as server:
        await tausweep.run_async(
            domain="airline",
            model="lab/gpt-4o",
            user_model="lab/gpt-4o",
            trials=4,
            stream=True,
            concurrency=200,
            endpoints={"lab": {"base_url": str(server.make_url("/v1")), "api": api}},
            out=tmp_path,
        )
    stats = gateway.provider.stats
    assert not any(stats[name] for name in ("mismatches", "repeated", "unknown", "off_script"))
    rows = assert_each_once_with_its_recordings_reward(tmp_path)
    assert sum(row["reward"] for row in rows) / len(rows) == 0.42
    calls = [call for row in rows for call in row["calls"]]
    assert len(calls) == REQUESTS
    assert min(gateway.broken[fault] for fault in ("closed", "reset", "error")) > 100
    assert sum(call["attempts"] for call in calls) == REQUESTS + gateway.broken.total()
    assert all(0 < call["first_token"] <= call["latency"] for call in calls)
    assert {(call["input_tokens"], call["output_tokens"]) for call in calls} == {(9, 2)}
