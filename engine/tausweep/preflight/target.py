"""One model under `--probe`: asking it, and wording what went wrong."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from tausweep.errors import ContextOverflow, ProviderError, TransientError, Unreachable
from tausweep.messages import Call, Json, Message, Reply, Side
from tausweep.models.bodies import Body
from tausweep.models.client import Client
from tausweep.models.model import Affinity, Model
from tausweep.models.providers.endpoint import Endpoint
from tausweep.models.providers.presets import PRESETS, preset_of, url_remedy
from tausweep.text import shortened

_ATTEMPTS = 3

ProbeResult = Literal["ok", "warning", "FAILED"]


Probed = Side | Literal["judge"]
"""The roles that are probed. The models that tools use are not."""


class ProbeFinding(NamedTuple):
    check: str
    verdict: ProbeResult
    detail: str


class Failed(Exception):  # not a ProviderError, which an episode would take for the agent's error
    """A check has failed. The message gives the cause and the remedy."""


@dataclass(eq=False)
class Probe:
    """One model in one role, at one replica."""

    by: Probed
    model: Model
    title: str
    first_timeout: float
    """This limits the first reply, so that a server that is stuck is soon given up."""
    later_timeout: float
    episode: tuple[object, ...] = ()
    """What `tausweep mock` is told that it is playing."""
    findings: list[ProbeFinding] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    request: tuple[Sequence[Message], Sequence[Json]] = ((), ())
    """The messages and tools that were last sent."""

    @property
    def failed(self) -> bool:
        return any(finding.verdict == "FAILED" for finding in self.findings)

    @property
    def reply(self) -> Reply:
        return self.calls[-1].reply

    def found(self, check: str, verdict: ProbeResult, detail: str) -> None:
        self.findings.append(ProbeFinding(check, verdict, self.model.client.redact(detail)))

    async def ask(
        self,
        messages: Sequence[Message],
        tools: Sequence[Json] = (),
        *,
        check: Callable[[Message], object] | None = None,
        **params: Any,
    ) -> Message:
        self.request = tuple(messages), tools
        call = Call(self.by, Reply(Message("assistant")), time.time())
        body = Body(lambda: self.model.wire.encode(messages, tools, "probe"))
        limit = self.later_timeout if self.calls else self.first_timeout
        try:
            # Retries and the waits after a 429 count against the one time limit.
            async with asyncio.timeout(limit):
                await self.model.send(body, call, Affinity(0, self.episode))
        except TimeoutError:
            cause = "the server is stuck, or needs a longer --timeout"
            if call.rate_limited:
                cause = "the provider kept limiting the rate, so check the account's limits"
            raise Failed(f"No reply came within {limit:g} s: {cause}.") from None
        except ProviderError as error:
            raise Failed(_explained(error, self.model.endpoint)) from None
        self.calls.append(call)
        try:
            if check:
                check(call.reply.message)
        except ValueError as error:
            raise Failed(f"The reply cannot be used, as {error}. {self.said()}") from None
        return call.reply.message

    def said(self) -> str:
        """The last reply, for a finding about it."""
        reply = self.reply
        # Before it is shortened, since half a key would no longer be recognised.
        text = self.model.client.redact(reply.message.text or reply.reasoning or "")
        text = shortened(" ".join(text[:1000].split()), 160)
        said = f'It said: "{text}"' if text else "It said nothing."
        if "truncated" in reply.flags:
            return f"{said} The output cap cut it off: raise max_tokens."
        return f"{said} A filter stopped it." if "filtered" in reply.flags else said


def at_replica(model: Model, url: str) -> Model:
    """The model at one replica, on a client of its own, and with little patience."""
    # Past the probe's own limit, which a request that timed out at the same moment would swallow.
    timeout = model.endpoint.timeout + 60
    endpoint = replace(model.endpoint, urls=(url,), attempts=_ATTEMPTS, timeout=timeout)
    if model.tier and model.tier.window:  # Its replies may take hours.
        endpoint = replace(endpoint, tier=None)
    return Model(Client(), endpoint, model.request)


def tool_remedy(endpoint: Endpoint) -> str:
    if flags := preset_of(endpoint).tool_flags:
        return f"Start the server with {flags}, set for this model's format of tool calls."
    if endpoint.hosted or preset_of(endpoint).parses_tools:
        return "Choose a model that this provider serves with tools, or use --agent react."
    return f"Start the server with its tool parser: {_for_each_server('tool_flags')}."


def context_remedy(endpoint: Endpoint) -> str:
    if endpoint.hosted:
        return "Choose a model with a larger context."
    flag = preset_of(endpoint).context_flag or _for_each_server("context_flag")
    return f"Serve it with a larger context ({flag})."


def _for_each_server(advice: str) -> str:
    flags = {name: getattr(preset, advice) for name, preset in PRESETS.items()}
    return "; ".join(f"for {name}, {flag}" for name, flag in flags.items() if flag)


def _explained(error: ProviderError, endpoint: Endpoint) -> str:
    if isinstance(error, Unreachable):
        return f"Nothing answers ({error}): {url_remedy(endpoint)}."
    if isinstance(error, TransientError):
        return f"{_ATTEMPTS} tries failed. The last: {error}"
    if isinstance(error, ContextOverflow):
        return f"{error} {context_remedy(endpoint)}"
    return str(error)
