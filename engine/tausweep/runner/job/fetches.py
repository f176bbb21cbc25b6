"""The results of tools that fetch: replayed from the journal, or else fetched and journalled."""

import asyncio
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import orjson

from tausweep.errors import RequestRefused, ToolError
from tausweep.messages import Json, Message, Role
from tausweep.plan.fingerprint import digest
from tausweep.world.tool import Tool
from tausweep.world.world import Result

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from tausweep.runner.job.call_log import CallLog, Check


class FetchContext:
    """The first argument of a tool that fetches. Its requests are limited, retried and billed."""

    def __init__(self, calls: "CallLog", scope: str) -> None:
        self._calls, self._scope = calls, scope
        self.state = calls.fetch_state
        """Text that the episode's next fetch will find here, also after a resume or a fork."""

    @property
    def embedder(self) -> str:
        """Two embedders share this id only if they have the same model, settings and server."""
        model = self._calls.model("embedder")
        return digest([model.name, model.endpoint.urls, model.wire.sent])

    async def embed(self, texts: Sequence[str]) -> "NDArray[np.float32]":
        """Return a row for each text, from one request."""

        def check(reply: Message) -> None:
            if len(reply.native) != len(texts):
                raise ValueError(f"it had {len(reply.native)} embeddings for {len(texts)} texts")

        vectors: NDArray[np.float32] = (await self._ask("embedder", texts, check, {})).native
        return vectors

    async def rerank(
        self, prompts: Sequence[str], *, check: "Check | None" = None, **params: Any
    ) -> list[Message | None]:
        """Return the reranker's reply to each prompt, or None where the provider rejects it.

        Any other failure is raised, and so is a rejection of them all. A reply for which `check`
        raises `ValueError` is asked for again.
        """
        asked = (self._ask("reranker", [prompt], check, params) for prompt in prompts)
        # Every request is awaited, so that none is paid for and then lost.
        replies = await asyncio.gather(*asked, return_exceptions=True)
        failures = [reply for reply in replies if isinstance(reply, BaseException)]
        for failure in failures:
            if len(failures) == len(replies) or not isinstance(failure, RequestRefused):
                raise failure
        return [reply if isinstance(reply, Message) else None for reply in replies]

    async def _ask(
        self, by: Role, texts: Sequence[str], check: "Check | None", params: Json
    ) -> Message:
        messages = [Message.user(text) for text in texts]
        return await self._calls.ask_for_tool(by, messages, self._scope, check, params)


async def fetch(calls: "CallLog", tool: Tool, arguments: Json) -> Result:
    """Only a `ToolError` is shown to the model. Any other failure leaves the episode unscored."""
    if calls.failure:
        raise calls.failure
    key = calls.next_key(digest([tool.name, arguments, calls.fetch_state]))
    scope = "{}.{}.".format(*key[1:])
    if not (journalled := calls.load_result(key, scope)):
        context = FetchContext(calls, scope)
        try:
            value, error = await tool.fetch(context, arguments), False
            if not (tool.show or isinstance(value, str)):
                value = json.dumps(value)
        except ToolError as refusal:
            value, error = f"Error: {refusal}", True
        state = None if context.state == calls.fetch_state else context.state
        calls.keep_result(key, journalled := _encoded([value, error, state]))
    # A new result is read back too, so that the model sees now what it would after a resume.
    value, error, state = _decoded(journalled)
    if state is not None:
        calls.fetch_state = state
    text = tool.show(value) if tool.show and not isinstance(value, str) else value
    if not isinstance(text, str):
        raise TypeError(f"the `show` of {tool.name} must return a string, not {text!r:.80}")
    return Result(text, error, tool.writes, tool.ends)


def _encoded(result: list[Any]) -> bytes:
    try:
        return orjson.dumps(result)
    except orjson.JSONEncodeError:
        return json.dumps(result).encode()  # half a surrogate pair must come back as it was


def _decoded(result: bytes) -> Any:
    try:
        return orjson.loads(result)
    except orjson.JSONDecodeError:
        return json.loads(result)
