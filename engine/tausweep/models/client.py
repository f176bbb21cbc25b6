"""The process's connection to every provider: one session, and a limiter per quota."""

import copy
from collections.abc import Iterable, Mapping
from functools import cached_property

import aiohttp
from yarl import URL

from tausweep.errors import EndpointError, Halted
from tausweep.messages import Json
from tausweep.models.hourly import HourlyMeter
from tausweep.models.limits.circuit_breaker import CircuitBreaker
from tausweep.models.limits.limiter import Limiter
from tausweep.models.limits.reservations import Reservations
from tausweep.models.providers.auth import Credentials
from tausweep.models.providers.endpoint import Endpoint, secrets
from tausweep.models.providers.presets import preset_of
from tausweep.models.signed import SignedRoute
from tausweep.models.transport import Route, open_session

_SHORTEST_SECRET = 6
"""Anything shorter is a placeholder such as `none`, and hiding it would garble messages."""


class Client:
    def __init__(self) -> None:
        self.limiters: dict[tuple[str, str | None], Limiter] = {}
        self.breakers: dict[str, CircuitBreaker] = {}
        self.stopped_models: dict[str, EndpointError] = {}
        self.simulated: set[str] = set()
        """The endpoints that have said that they are `tausweep mock`."""
        self.meters: dict[str, HourlyMeter] = {}
        self.failed_ways: dict[str, set[bool]] = {}
        """What `Streaming` has learned of each model."""
        self.in_flight = 0
        self.retries = 0
        self._secrets: set[str] = set()
        self._credentials: dict[str, Credentials] = {}
        self._reservations: dict[Limiter, Reservations] = {}

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        return open_session()

    def limiter(self, endpoint: Endpoint, model: str) -> Limiter:
        # A limit that the user gives is for the endpoint as a whole.
        shared = endpoint.quota == "shared" or endpoint.rpm or endpoint.tpm
        key = (endpoint.name, None if shared else model)
        if key not in self.limiters:
            self.limiters[key] = Limiter(endpoint)
            self._secrets |= {s for s in secrets(endpoint) if len(s) >= _SHORTEST_SECRET}
        return self.limiters[key]

    def meter(self, endpoint: Endpoint) -> HourlyMeter | None:
        if endpoint.price_per_hour is None:
            return None
        return self.meters.setdefault(endpoint.name, HourlyMeter(endpoint.price_per_hour))

    def reservations(self, endpoint: Endpoint, limiter: Limiter) -> Reservations | None:
        if not (endpoint.tpm and preset_of(endpoint).reserves_cap):
            return None
        return self._reservations.setdefault(limiter, Reservations(limiter))

    def route(self, endpoint: Endpoint, url: str, headers: Mapping[str, str]) -> Route:
        if not endpoint.login:
            return Route(endpoint, url, headers)
        shared = self._credentials.setdefault(endpoint.name, Credentials(endpoint, self._secrets))
        return SignedRoute(endpoint, url, headers, shared)

    def stop_endpoint(self, name: str, error: EndpointError) -> None:
        for (endpoint, _), limiter in self.limiters.items():
            if endpoint == name:
                limiter.close(error)
        for breaker in self.breakers.values():
            if breaker.endpoint.name == name:
                breaker.end()

    def halt(self, reason: str) -> None:
        """Send no more requests. Those in flight still get their replies."""
        for limiter in self.limiters.values():
            limiter.close(Halted(reason))
        for breaker in self.breakers.values():
            breaker.end()

    def renewed(self) -> "Client":
        """A client that has seen no failure, with this one's connections and its open limiters."""
        twin = copy.copy(self)
        twin.session = self.session
        twin.limiters = {key: each for key, each in self.limiters.items() if not each.closed}
        twin.breakers, twin.stopped_models, twin.in_flight = {}, {}, 0
        return twin

    def redact(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "[redacted]")
        return text

    def describe(self) -> dict[str, Json]:
        """Each endpoint's address, limits and retry policy, for the run manifest."""
        return {
            name if model is None else f"{name}/{model}": {
                "urls": self._public(limiter.endpoint.urls),
                "rpm": limiter.endpoint.rpm,
                "tpm": limiter.endpoint.tpm,
                "learned": limiter.learned,
                "timeout": limiter.endpoint.timeout,
                "attempts": limiter.endpoint.attempts,
                "patience": limiter.endpoint.patience,
            }
            for (name, model), limiter in self.limiters.items()
        }

    def _public(self, urls: Iterable[str]) -> list[str]:
        return [self.redact(str(URL(url).with_user(None).with_query(None))) for url in urls]

    async def close(self) -> None:
        self.halt("the client is closed")
        if "session" in self.__dict__:
            await self.session.close()
