"""One model at one endpoint: a request goes in, and a reply or a classified failure comes out."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tausweep.errors import (
    EndpointError,
    ModelError,
    ProviderError,
    RateLimited,
    TimedOut,
    TransientError,
)
from tausweep.messages import Call, Json, Message, Reply, Role
from tausweep.models.background import in_background
from tausweep.models.bodies import Body, json_forms, parse_body
from tausweep.models.client import Client
from tausweep.models.limits.capacity import NoCapacity, when_there_is_capacity
from tausweep.models.limits.circuit_breaker import CircuitBreaker, Stalls
from tausweep.models.limits.limiter import Reserved
from tausweep.models.limits.rejections import Rejections, gist, with_role
from tausweep.models.limits.reservations import as_counted
from tausweep.models.prices import Price, Service, price_for, service_of
from tausweep.models.providers.classify import classify
from tausweep.models.providers.endpoint import Endpoint, RequestOptions, secrets
from tausweep.models.providers.families import tier_for
from tausweep.models.providers.headers import advertised_limits
from tausweep.models.providers.presets import preset_of
from tausweep.models.streams.choice import Streaming
from tausweep.models.wires import wire_for

if TYPE_CHECKING:
    from tenacity import RetryCallState

PARAMS = ("temperature", "top_p", "max_tokens", "reasoning_effort", "parallel_tool_calls")

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5.0
_MOST_TIMEOUTS, _MOST_RATE_LIMITED = 3, 200
_FAILURES_ALONE = 4
_QUICKEST_TIMEOUT = 5.0
"""A gateway that reports a time-out sooner than this did not wait for any model."""
_HEADERS_READ_EVERY = 64
_MOCK, _EPISODE = "X-Tausweep-Mock", "X-Tausweep-Episode"


@dataclass
class Affinity:
    """A conversation stays on one replica, and moves only if that one fails."""

    replica: int
    episode: tuple[object, ...]
    """Its domain, split, task and trial. Only `tausweep mock` is ever told."""
    stalls: Stalls = field(default_factory=Stalls)
    suspect: set[Role] = field(default_factory=set)
    """The roles whose failures may be this conversation's own, as it is not new to their model."""

    @property
    def task(self) -> tuple[object, ...]:
        return self.episode[:3]

    @cached_property
    def header(self) -> dict[str, str]:
        return {_EPISODE: "/".join(quote(str(part), safe="") for part in self.episode)}


class Model:
    def __init__(self, client: Client, endpoint: Endpoint, request: RequestOptions) -> None:
        self.client, self.endpoint, self.request = client, endpoint, request
        # An extra field may name another model, which is then the one priced and limited.
        self._asked = replace(request, model=str(request.extra.get("model", request.model)))
        self.name = f"{endpoint.name}/{self._asked.model}"
        self.wire = wire_for(endpoint, request)
        self.tier = tier_for(endpoint, self._asked)
        self.price = price_for(endpoint, self._asked)
        """This is the price at the requested tier. A reply is billed at the tier that served it."""
        self._prices: dict[Service, Price | None] = {Service(): self.price}
        self._meter = client.meter(endpoint)
        self.limiter = client.limiter(endpoint, self._asked.model)
        self.breaker = client.breakers.setdefault(self.name, CircuitBreaker(endpoint, self.name))
        self.rejections = Rejections(self.name)
        failed = client.failed_ways.setdefault(self.name, set())
        wanted = False if self.tier and self.tier.window else endpoint.stream
        self.streaming = Streaming(self.wire, wanted, failed)
        headers = {**self.wire.headers, **(self.tier.headers if self.tier else {})}
        self._routes, self._stream_routes = (
            [client.route(endpoint, url + path, headers) for url in endpoint.urls]
            for path in (self.wire.path, self.wire.stream_path or self.wire.path)
        )
        self._reservations = client.reservations(endpoint, self.limiter)
        self._secrets = json_forms(secrets(endpoint))
        self._variants: dict[str, Model] = {}
        self._answers = 0
        if preset_of(endpoint).simulated:
            client.simulated.add(endpoint.name)

    @property
    def priced(self) -> bool:
        """Whether a call's cost will be known, from a price or from the reply."""
        return bool(self.price or self._meter) or preset_of(self.endpoint).states_cost

    @property
    def stopped(self) -> BaseException | None:
        """Why no request may go to this model, if none may."""
        return self._stopped_alone or self.limiter.closed

    @property
    def _stopped_alone(self) -> EndpointError | None:
        return self.rejections.stopped or self.client.stopped_models.get(self.name)

    def variant(self, settings: Mapping[str, Any], *, seed: int | None = None) -> "Model":
        """The same model, asked with other parameters or with a trial's seed."""
        key = repr((settings, seed))
        if key not in self._variants:
            request = self.request
            known = {name: value for name, value in settings.items() if name in PARAMS}
            extra = {name: value for name, value in settings.items() if name not in PARAMS}
            request = replace(
                request,
                params={**request.params, **known},
                extra={**request.extra, **extra},
                defaults={**request.defaults, **({} if seed is None else {"seed": seed})},
            )
            if len(self._variants) > 256:
                self._variants.clear()
            self._variants[key] = twin = Model(self.client, self.endpoint, request)
            if twin.name == self.name:
                twin.rejections = self.rejections
        return self._variants[key]

    def decode(self, raw: bytes) -> Reply:
        body = parse_body(raw)
        reply = self.wire.decode(body)
        reply.tier = service_of(body).tier
        return reply

    async def send(self, body: Body, call: Call, affinity: Affinity) -> bytes:
        """Get a reply into `call`, with its timings and cost, and return it as it came."""
        if self.tier:
            body.amend = self.tier.added_to
        # A new conversation goes ahead, since it is what shows whether the model is down.
        if self.breaker.down and (call.by in affinity.suspect or not self.breaker.unconfirmed):
            affinity.stalls.waiting += 1
            try:
                await self._wait_for_breaker(call)
            finally:
                affinity.stalls.waiting -= 1
        try:
            return await self._try(body, call, affinity)
        except TransientError as error:
            return await self._retry(error, body, call, affinity)

    async def _wait_for_breaker(self, call: Call) -> None:
        if self.breaker.down and not self.stopped:
            asked = time.monotonic()
            await self.breaker.turn()
            call.retry_wait += time.monotonic() - asked

    def _try(self, body: Body, call: Call, affinity: Affinity) -> Awaitable[bytes]:
        if not (self.tier or self._reservations):
            return self._attempt(body, call, affinity)
        attempt = partial(self._attempt, body, call, affinity)
        if self._reservations:
            attempt = partial(self._reservations.around, attempt, call, body.size, self.wire.sent)
        if not self.tier:
            return attempt()
        return when_there_is_capacity(attempt, call, self, self._back_off)

    async def _attempt(self, body: Body, call: Call, affinity: Affinity) -> bytes:
        client, limiter, breaker, rejections = (
            self.client,
            self.limiter,
            self.breaker,
            self.rejections,
        )
        asked = time.monotonic()
        reserved = await limiter.admit(body.size)
        if stopped := self._stopped_alone:
            limiter.refund(reserved)
            raise ModelError(*stopped.args)
        sent = time.monotonic()
        call.queue_wait += sent - asked
        stream = self.streaming.start()
        routes = self._stream_routes if stream else self._routes
        route = routes[affinity.replica % len(routes)]
        take = partial(self.streaming.take, body) if stream else body.take
        client.in_flight += 1
        rejections.in_flight += 1
        mark = self._meter.sent(limiter.lease) if self._meter else 0.0
        try:
            label = affinity.header if self.endpoint.name in client.simulated else None
            if (self.tier and self.tier.window) or (body.pending and body.pending.submitted):
                conversation = self.name, call.by, affinity.episode
                url = self.endpoint.urls[0] + self.wire.path
                status, headers, raw = await in_background(self, url, body, conversation)
            else:
                status, headers, raw = await route.post(client.session, take(), label, stream)
            if status == 428 and _MOCK in headers and not label:
                status, headers, raw = await route.post(
                    client.session, take(), affinity.header, stream
                )
            raw = self._accept(status, headers, raw, call)
            failure = None
        except ProviderError as error:
            failure = error
        finally:
            client.in_flight -= 1
            rejections.in_flight -= 1
            if self._meter:
                self._meter.ended(mark, limiter.lease)
        if failure:
            if self.tier and self.tier.is_full(failure):
                limiter.refund(reserved)
                raise NoCapacity(failure)
            cut_off = bool(failure.status) and _is_late(failure, sent)
            failure = self.streaming.learn(failure, streamed=bool(stream), cut_off=cut_off)
            raise self._failed(failure, call, affinity, reserved, body.size, sent)
        if self._meter:
            call.cost = self._meter.charge()
        rejections.served(call.by)
        breaker.served(sent)
        call.latency = breaker.last_reply - sent
        if stream and stream.first_token:
            call.first_token = stream.first_token - sent
        usage = call.reply.usage
        if usage and self._reservations:
            usage = as_counted(self._asked.model, usage)
        limiter.served(reserved, body.size, usage)
        return raw

    def _accept(self, status: int, headers: Mapping[str, str], raw: bytes, call: Call) -> bytes:
        """Read an answer into `call`, or raise what is wrong with it."""
        if status != 200 or self._answers % _HEADERS_READ_EVERY == 0:
            self.limiter.learn(advertised_limits(self.endpoint, headers))
            if _MOCK in headers:
                self.client.simulated.add(self.endpoint.name)
        for secret in self._secrets:
            raw = raw.replace(secret, b"[redacted]")
        if status != 200:
            raise classify(self.endpoint, self._asked.model, status, headers, raw)
        self._answers += 1
        body = parse_body(raw)
        try:
            call.reply = self.wire.decode(body)
        except ProviderError:
            if usage := self.wire.usage(body.get("usage")):
                wasted = Call(
                    call.by, Reply(Message("assistant"), usage), time.time(), discarded=True
                )
                self._bill(wasted, body)
                call.wasted += ((wasted, raw),)
            raise
        self._bill(call, body)
        return raw

    def _bill(self, call: Call, body: Json) -> None:
        served = service_of(body)
        call.reply.tier = served.tier
        if served not in self._prices:
            self._prices[served] = price_for(self.endpoint, self._asked, served)
        if self._meter:
            call.cost = 0.0  # The time of an unusable reply is charged to the next.
        elif usage := call.reply.usage:
            call.cost = usage.charged
            if call.cost is None and (price := self._prices[served]):
                call.cost = price.cost(usage, call.started)

    def _failed(
        self,
        error: ProviderError,
        call: Call,
        affinity: Affinity,
        reserved: Reserved,
        size: int,
        sent: float,
    ) -> ProviderError:
        """Learn from a failure, and give the error to raise."""
        opening = call.by not in affinity.suspect
        certain = isinstance(error, ModelError) and error.certainty == "sure"
        error = self.rejections.weigh(self._narrowed(error), call.by, affinity.task, opening)
        error.args = (self.client.redact(str(error)),)
        verdict = None
        if isinstance(error, RateLimited):
            call.rate_limited += 1
            verdict = self.breaker.failed(error, affinity.task, opening)
            self.limiter.rate_limited(reserved, size, sent, None if verdict else error.wait)
        elif isinstance(error, TransientError):
            late = _is_late(error, sent)
            call.timeouts += late
            self.limiter.timeouts += late
            affinity.replica += 1
            verdict = self.breaker.failed(error, affinity.task, opening)
            self.limiter.refund(reserved)
        elif isinstance(error, ModelError):
            error = with_role(error, call.by)
            if certain:
                self.stop(error)
            else:  # The same model may still serve another setup, with other parameters.
                self.rejections.stopped = self.rejections.stopped or error
        elif isinstance(error, EndpointError):
            self.stop(error)
        if verdict:
            self.stop(with_role(verdict, call.by))
        return error

    def _narrowed(self, error: ProviderError) -> ProviderError:
        """A key that works for the endpoint's other models is refused for this one alone."""
        if type(error) is not EndpointError or error.certainty == "sure" or self.breaker.answered:
            return error
        others = self.client.breakers.values()
        if not any(each.answered and each.endpoint.name == self.endpoint.name for each in others):
            return error
        narrowed = ModelError(f"{error} Other models there are served, but not {self.name}.")
        vars(narrowed).update(vars(error))
        return narrowed

    def stop(self, error: EndpointError) -> None:
        """Stop this model or, unless the error is the model's alone, its whole endpoint."""
        if isinstance(error, ModelError):
            self.client.stopped_models.setdefault(self.name, error)
            self.breaker.end()
        else:
            self.client.stop_endpoint(self.endpoint.name, error)

    async def _back_off(self, seconds: float) -> None:
        """Sleep before a retry, but not once the model has been stopped."""
        until = time.monotonic() + seconds
        while not self.stopped and (left := until - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 0.25))

    async def _retry(
        self, first: TransientError, body: Body, call: Call, affinity: Affinity
    ) -> bytes:
        from tenacity import AsyncRetrying, retry_if_exception_type

        pending, last = [first], first

        async def attempt() -> bytes:
            nonlocal last
            # The first failure is raised again, so that it too is followed by a wait.
            if pending:
                raise pending.pop()
            if not blamed and fails_alone():
                blamed.extend((affinity.task, gist(last)))
                breaker.alone.update(blamed)
                stalls.alone += 1
                if breaker.last_served_sent > began:
                    breaker.discount(call.attempts - call.rate_limited)
            await self._wait_for_breaker(call)
            call.attempts += 1
            self.client.retries += 1
            try:
                return await self._try(body, call, affinity)
            except TransientError as error:
                last = error
                raise

        def fails_alone() -> bool:
            # Not where the server asks for less load, since its slot would go to a new episode.
            return (
                type(last) is TransientError
                and not last.wait
                and call.attempts - call.rate_limited >= _FAILURES_ALONE
                and (breaker.last_served_sent > began or breaker.alone[gist(last)] > 0)
            )

        def exhausted(_: "RetryCallState") -> bool:
            return (
                call.attempts - call.rate_limited >= attempts
                or call.timeouts >= _MOST_TIMEOUTS
                or call.rate_limited >= _MOST_RATE_LIMITED
            )

        breaker, stalls, began = self.breaker, affinity.stalls, time.monotonic()
        attempts = self.endpoint.attempts
        if body.digest in breaker.hopeless:
            attempts = min(attempts, _FAILURES_ALONE)
        blamed: list[object] = []
        retrying = AsyncRetrying(
            sleep=self._back_off,
            wait=_wait,
            stop=exhausted,
            retry=retry_if_exception_type(TransientError),
            reraise=True,
        )
        stalls.waiting += 1
        try:
            raw: bytes = await retrying(attempt)
        except TransientError:
            if blamed:
                breaker.hopeless.add(body.digest)
            raise
        finally:
            stalls.waiting -= 1
            stalls.alone -= bool(blamed)
        breaker.alone -= Counter(blamed)
        call.retry_wait = max(0.0, time.time() - call.started - call.queue_wait - call.latency)
        return raw


def _is_late(error: ProviderError, sent: float) -> bool:
    quick = error.status == 504 and time.monotonic() - sent < _QUICKEST_TIMEOUT
    return isinstance(error, TimedOut) and not quick


def _wait(state: "RetryCallState") -> float:
    """Exponential with jitter, and never less than the server asked for."""
    error = state.outcome.exception() if state.outcome else None
    asked = getattr(error, "wait", None) or 0.0
    if asked and isinstance(error, RateLimited):
        return 0.0  # the limiter holds every request that long
    ceiling = min(_LONGEST_WAIT, _FIRST_WAIT * 2.0 ** (state.attempt_number - 1))
    return max(asked, random.uniform(ceiling / 2, ceiling))
