"""The mock thinks in Chat Completions. This translates the Responses and Messages APIs."""

import json
from collections.abc import Iterator
from typing import Any

from tausweep.errors import TausweepError
from tausweep.messages import Json
from tausweep.mock.request import malformed
from tausweep.models.bodies import parse_body
from tausweep.models.providers.endpoint import Api
from tausweep.text import json_bytes

APIS: dict[str, Api] = {"completions": "chat", "responses": "responses", "messages": "anthropic"}
"""By the last part of a request's path."""


def as_chat(api: Api, body: bytes) -> bytes:
    """Keep what the mock reads: the roles, their texts, and whether there are tools."""
    if api == "chat":
        return body
    try:
        asked = parse_body(body)
        turns = _from_responses(asked) if api == "responses" else _from_messages(asked)
        messages = [{"role": role, "content": content} for role, content in turns]
    except (TausweepError, KeyError, TypeError, AttributeError):
        raise malformed("Send JSON with a model's name and a conversation.") from None
    kept = {name: asked.get(name) for name in ("model", "tools", "stream")}
    return json_bytes({**kept, "messages": messages})


def _from_responses(asked: Json) -> Iterator[tuple[str, Any]]:
    if asked.get("instructions"):
        yield "system", asked["instructions"]
    items, last = asked["input"], None
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call_output":
            role, content = "tool", item["output"]
        else:
            role, content = item.get("role", "assistant"), item.get("content")
        if not role == last == "assistant":  # One turn may have several items.
            yield role, content
        last = role


def _from_messages(asked: Json) -> Iterator[tuple[str, Any]]:
    if asked.get("system"):
        yield "system", asked["system"]
    for message in asked["messages"]:
        blocks = [] if isinstance(message["content"], str) else message["content"]
        results = [block for block in blocks if block["type"] == "tool_result"]
        yield from (("tool", block.get("content")) for block in results)
        if not results:
            yield message["role"], message["content"]


def from_chat(api: Api, completion: bytes) -> bytes:
    if api == "chat":
        return completion
    reply = parse_body(completion)
    message, usage = reply["choices"][0]["message"], reply["usage"]
    text, calls = message.get("content"), message.get("tool_calls") or ()
    read, written = usage["prompt_tokens"], usage["completion_tokens"]
    cached, about = usage["prompt_tokens_details"], {"id": reply["id"], "model": reply["model"]}
    if api == "responses":
        part = {"type": "output_text", "text": text, "annotations": []}
        said = {"type": "message", "id": f"msg_{reply['id']}", "role": "assistant"}
        items = [said | {"status": "completed", "content": [part]}] if text else []
        items += [{"type": "function_call", "call_id": c["id"], **c["function"]} for c in calls]
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        usage |= {"input_tokens_details": cached, "output_tokens_details": {"reasoning_tokens": 0}}
        about |= {"object": "response", "created_at": reply["created"], "status": "completed"}
        return json_bytes({**about, "output": items, "usage": usage})
    blocks = [{"type": "text", "text": text}] if text else []
    for call in calls:
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    usage = {"input_tokens": read - cached["cached_tokens"], "output_tokens": written}
    usage["cache_read_input_tokens"] = cached["cached_tokens"]
    about |= {"type": "message", "role": "assistant"}
    stop = "tool_use" if calls else "end_turn"
    return json_bytes({**about, "content": blocks, "stop_reason": stop, "usage": usage})
