"""The vendors' SDKs and tausweep read the same events, over a socket, as the same reply."""

import json

import anthropic
import openai
import pytest

from tausweep.models.streams import to_events
from tests.engine.models.wire_kit import APIS, saying, thinking_reply, wire
from tests.engine.models.wires.test_streams import ODD_TEXT, assembled
from tests.scripted import scripted

HELLO = [{"role": "user", "content": "Hello."}]
HEADS = {
    "chat": {"id": "c", "object": "chat.completion", "created": 1, "model": "m"},
    "responses": {"id": "r", "object": "response", "created_at": 1, "model": "m"},
    "anthropic": {
        **{"id": "m", "type": "message", "role": "assistant", "model": "m"},
        "usage": {"input_tokens": 3, "output_tokens": 2},
    },
}


def through_sdk(api, url):
    """The SDK's reply, and the text of the deltas that it reported on the way."""
    if api == "anthropic":
        with (
            anthropic.Anthropic(base_url=url, api_key="k") as client,
            client.messages.stream(model="agent", messages=HELLO, max_tokens=9) as stream,
        ):
            return "".join(stream.text_stream), stream.get_final_message()
    with openai.OpenAI(base_url=url, api_key="k") as client:
        if api == "chat":
            with client.chat.completions.stream(model="agent", messages=HELLO) as stream:
                said = "".join(e.delta for e in stream if e.type == "content.delta")
                return said, stream.get_final_completion()
        with client.responses.stream(model="agent", input=HELLO) as stream:
            said = "".join(e.delta for e in stream if e.type == "response.output_text.delta")
            return said, stream.get_final_response()


def essence(reply):
    calls = [(c.id, c.name, json.loads(c.arguments)) for c in reply.message.tool_calls]
    return reply.message.content, calls, reply.reasoning, reply.finish, reply.usage, reply.model


@pytest.mark.parametrize("api", APIS)
def test_the_sdk_assembles_the_same_reply(api):
    speaker = wire(api=api)
    for whole in (thinking_reply(api), saying(api, ODD_TEXT)):
        events = to_events(api, HEADS[api] | whole)
        answer = 200, b"".join(events), {"Content-Type": "text/event-stream"}
        with scripted(lambda request, answer=answer: answer) as server:
            said, final = through_sdk(api, server.url)
        theirs = speaker.decode(final.to_dict(warnings=False))
        ours = speaker.decode(assembled(api, *events))
        assert essence(ours) == essence(theirs)
        assert said == ours.message.content
        sealed = [b"SEALED" in speaker.serialise(each.message) for each in (ours, theirs)]
        assert sealed == [bool(ours.reasoning)] * 2
