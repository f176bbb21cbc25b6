"""All three wire formats against a real server."""

from dataclasses import replace

import aiohttp
import pytest

from tausweep.errors import ContextOverflow, ModelError
from tausweep.messages import Message, ToolCall
from tausweep.models.providers.classify import classify
from tausweep.models.providers.configure import endpoint_for
from tausweep.models.providers.endpoint import RequestOptions
from tausweep.models.wires import wire_for
from tests.engine.models.wire_kit import APIS, ASK, AWKWARD, TOOLS
from tests.llama import llama_url  # noqa: F401
from tests.scripted import only_row, scripted

CAP = 3


@pytest.fixture(params=APIS)
def ask(request, llama_url):  # noqa: F811
    async def ask(messages, tools=(), url=llama_url, **fields):
        endpoint = endpoint_for("llama.cpp", {"base_url": url}, {})
        defaults = {"temperature": 0.0, "seed": 7, "tool_choice": "auto"}
        party = RequestOptions(
            model="smol", api=request.param, params={"max_tokens": CAP}, defaults=defaults
        )
        wire = wire_for(endpoint, replace(party, **fields))
        data = wire.encode(messages, tools, "episode-1")
        async with (
            aiohttp.ClientSession(headers=wire.headers) as session,
            session.post(endpoint.urls[0] + wire.path, data=data) as reply,
        ):
            if reply.status != 200:
                raise classify(endpoint, "smol", reply.status, reply.headers, await reply.read())
            return wire.decode(await reply.json())

    return ask


async def test_a_reply_has_text_and_usage_and_can_be_sent_back(ask):
    story = [Message.system("Be kind."), Message.user("Tell me a long story.")]
    first = await ask(story)
    assert first.message.text.strip()
    assert first.usage.output == CAP
    assert first.model
    assert first.flags == ("truncated",)

    second = await ask([*story, first.message, Message.user("Go on.")])
    assert second.usage.input > first.usage.input + CAP


@pytest.mark.parametrize("ask", ["chat"], indirect=True)
async def test_logprobs_spell_the_reply(ask):
    reply = await ask(ASK, extra={"logprobs": True, "top_logprobs": 2})
    assert "".join(token for token, *_ in reply.logprobs) == reply.message.text
    assert all(logprob <= 0 and len(top) == 2 for _, logprob, _, top in reply.logprobs)


async def test_a_tool_result_reaches_the_model(ask):
    called = [*ASK, Message.assistant(None, ToolCall("find", '{"id": "B1"}', "c1"))]

    async def prompt_tokens(result):
        history = [*called, Message("tool", result, tool_call_id="c1", name="find")]
        return (await ask(history, TOOLS)).usage.input

    assert await prompt_tokens("room" + " room" * 10) == await prompt_tokens("room") + 10


@pytest.mark.parametrize("tools", [TOOLS, ()], ids=["tools", "no tools"])
async def test_an_awkward_history_is_accepted(ask, tools):
    assert (await ask(AWKWARD, tools)).usage.input > 40


async def test_a_real_overflow_is_recognised(ask):
    with pytest.raises(ContextOverflow, match="context size"):
        await ask([Message.user("word " * 9000)])


async def test_a_wrong_path_names_the_setting(ask, llama_url):  # noqa: F811
    with pytest.raises(ModelError, match="LLAMACPP_BASE_URL"):
        await ask(ASK, url=llama_url + "/nowhere")


@pytest.mark.parametrize("api", APIS)
def test_a_streamed_reply_is_the_whole_one(tmp_path, llama_url, api):  # noqa: F811
    agent = {"model": "llamacpp/smol", "api": api, "max_tokens": 6}
    options = {"model": agent, "endpoints": {"llamacpp": {"base_url": llama_url}}}
    with scripted() as server:
        rows = [
            only_row(server.run(tmp_path / str(on), stream=on, **options)) for on in (True, False)
        ]
    streamed, whole = (row["calls"][1] for row in rows)
    assert rows[0]["messages"] == rows[1]["messages"]
    assert 0 < streamed["first_token"] < streamed["latency"]
    for field in ("model", "finish_reason", "input_tokens", "output_tokens", "attempts"):
        assert streamed[field] == whole[field]


@pytest.mark.parametrize("api", ["chat", "responses"])  # Its Anthropic route ignores the bias.
def test_a_reply_that_the_servers_parser_rejects_is_asked_for_once(tmp_path, llama_url, api):  # noqa: F811
    # This token is a lone byte of UTF-8, which the server's parser answers with a 500.
    extra = {"logit_bias": [[182, 100]]}
    agent = {"model": "llamacpp/smol", "api": api, "max_tokens": CAP, "extra": extra}
    endpoints = {"llamacpp": {"base_url": llama_url}}
    with scripted() as server:
        run = server.run(tmp_path, model=agent, endpoints=endpoints)
    row = only_row(run)
    assert (row["stop"], row["reward"], row["flags"]) == ("bad_arguments", 0, ["unparsed_call"])
