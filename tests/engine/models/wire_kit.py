"""Endpoints, histories and reply bodies for the tests of the wire formats."""

import json

from tausweep.messages import Message, ToolCall, ToolSchemas
from tausweep.models.providers.configure import endpoint_for
from tausweep.models.providers.endpoint import RequestOptions
from tausweep.models.providers.presets import PRESETS
from tausweep.models.wires import wire_for

APIS = ("chat", "responses", "anthropic")
KEY = "test-key-0123456789abcdef"
ENVIRON = {preset.key_envs[0]: KEY for preset in PRESETS.values()}
ENVIRON["AZURE_OPENAI_ENDPOINT"] = "https://lab.openai.azure.com"
ENVIRON |= {"AWS_REGION": "us-west-2", "GOOGLE_CLOUD_PROJECT": "lab"}
LOOPBACK = "http://127.0.0.1:9/v1"
PARAMETERS = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
FIND = {"name": "find", "description": "Find a booking.", "parameters": PARAMETERS}
TOOLS = ToolSchemas([{"type": "function", "function": FIND}])
ASK = [Message.system("Be brief."), Message.user("Where is booking B1?")]
AWKWARD = [
    Message.system("Be brief."),
    Message.assistant("Hi! How can I help?"),
    Message.user("Two bookings."),
    Message.user("B1 and B2, café."),
    Message.assistant(" ", ToolCall("find", '{"id": "B1"}', "a.1"), ToolCall("find", '{"i', "b")),
    Message("tool", "Room 4", tool_call_id="a.1", name="find"),
    Message("tool", "", tool_call_id="b", name="find", error=True),
    Message.assistant(""),
    Message.user("\n"),
]


def wire(model="mock/m", settings=None, **request):
    """A wire is only ever asked for bytes here, so a vendor's address is never reached."""
    provider, name = model.split("/", 1)
    return wire_for(
        endpoint_for(provider, settings or {}, ENVIRON), RequestOptions(model=name, **request)
    )


def body(speaker, messages=ASK, tools=TOOLS):
    return json.loads(speaker.encode(messages, tools, "episode-1"))


def chat_reply(finish="stop", usage=None, **message):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
    return {"model": "m", "choices": [choice], "usage": usage}


def chat_call(arguments="{}", name="find", id="c1", **more):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}} | more


def output_text(text, **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return {**item, "content": content, **more}


def saying(api, text):
    """A reply that holds only this text."""
    return {
        "chat": chat_reply(content=text),
        "responses": {"status": "completed", "output": [output_text(text)]},
        "anthropic": {"stop_reason": "end_turn", "content": [{"type": "text", "text": text}]},
    }[api]


def thinking_reply(api):
    """Reasoning state that holds SEALED, some text, and two calls."""
    if api == "chat":
        signed = chat_call('{"id":"B1"}', extra_content={"google": {"thought_signature": "SEALED"}})
        counts = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        counts["prompt_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 10}
        counts["completion_tokens_details"] = {"reasoning_tokens": 5}
        calls = [signed, chat_call('{"id":"B2"}', id="c2")]
        return chat_reply(usage=counts, content="Looking.", reasoning="Hmm.", tool_calls=calls)
    if api == "responses":
        summary = [{"type": "summary_text", "text": "Hmm."}]
        call = {"type": "function_call", "name": "find", "status": "completed"}
        output = [
            {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "SEALED"},
            output_text("Looking.", phase="commentary"),
            {**call, "id": "fc_1", "call_id": "c1", "arguments": '{"id":"B1"}'},
            {**call, "id": "fc_2", "call_id": "c2", "arguments": '{"id":"B2"}'},
        ]
        counts = {"input_tokens": 100, "output_tokens": 20}
        counts["input_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 10}
        counts["output_tokens_details"] = {"reasoning_tokens": 5}
        return {"model": "m", "status": "completed", "output": output, "usage": counts}
    content = [
        {"type": "thinking", "thinking": "Hmm.", "signature": "SEALED"},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "c1", "name": "find", "input": {"id": "B1"}},
        {"type": "tool_use", "id": "c2", "name": "find", "input": {"id": "B2"}},
    ]
    counts = {"input_tokens": 30, "output_tokens": 20}
    counts |= {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 10}
    counts["output_tokens_details"] = {"thinking_tokens": 5}
    return {"model": "m", "stop_reason": "tool_use", "content": content, "usage": counts}


def answered(turn):
    """The history in which `turn` is followed by its results, or by the user."""
    results = [Message("tool", "ok", tool_call_id=c.id, name=c.name) for c in turn.tool_calls]
    return [*ASK, turn, *(results or [Message.user("Go on.")])]
