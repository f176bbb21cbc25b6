"""One episode's addresses. Nothing listens until the agent asks for one."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from tausweep.episode.metering import Meter
from tausweep.episode.own_loop import OwnLoop
from tausweep.errors import UsageError
from tausweep.messages import Role
from tausweep.models.bodies import Body
from tausweep.models.model import Model

if TYPE_CHECKING:
    from tausweep.bridge.server import Server


class Calls(Protocol):
    """This much of the runner's `CallLog` is needed here."""

    episode_id: str
    failure: BaseException | None

    def model(self, by: Role) -> Model: ...

    async def relay(self, model: Model, body: Body) -> bytes: ...


class Access:
    def __init__(self, calls: Calls, own: OwnLoop, meter: Meter) -> None:
        self.calls, self.own = calls, own
        self.episode_id = calls.episode_id
        self._relay = meter.counting(calls.relay)
        self._loop = asyncio.get_running_loop()
        self._server: Server | None = None
        self._token, self._closed = "", False
        self._in_flight: set[asyncio.Future[bytes]] = set()
        self._latest: dict[str, asyncio.Future[bytes]] = {}

    @property
    def model_name(self) -> str:
        model = self.calls.model("agent")
        return model.name.removeprefix(f"{model.endpoint.name}/")

    @property
    def base_url(self) -> str:
        self.calls.model("agent")
        return f"{self._open().origin}/v1"

    @property
    def api_key(self) -> str:
        self._open()
        return self._token

    @property
    def mcp_url(self) -> str:
        server = self._open()
        with server.lock:
            server.tools()
        return f"{server.origin}/mcp/{self._token}"

    def without_addresses(self, body: bytes) -> bytes:
        """Remove what differs from one launch to the next."""
        body = body.replace(self._token.encode(), b"")
        return body.replace(self._open().origin.encode(), b"")

    async def relay(self, model: Model, body: Body, *, resent: bool = False) -> bytes:
        """A request that its client timed out and resent gets the first one's reply."""
        if resent and body.digest in self._latest:
            return await self._latest[body.digest]
        sending: asyncio.Future[bytes] = asyncio.ensure_future(self._relay(model, body))
        self._latest[body.digest] = sending
        self._in_flight.add(sending)
        sending.add_done_callback(self._in_flight.discard)
        return await sending

    async def close(self) -> None:
        """Refuse the token, and wait for the replies that are already being paid for."""
        self._closed = True
        if self._server:
            self._server.episodes.pop(self._token, None)
        task = asyncio.current_task()
        if self._in_flight and not (task and task.cancelling()):
            await asyncio.gather(*self._in_flight, return_exceptions=True)
        for sending in self._in_flight:
            sending.cancel()

    def _open(self) -> "Server":
        if self._server is None:
            from tausweep.bridge.server import Server

            if self._closed:
                raise UsageError("The episode has ended: ask its view for no more addresses.")
            with Server.lock:
                if self._server is None:
                    server = Server.of(self._loop)
                    self._token, self._server = server.admit(self), server
        return self._server


@contextmanager
def needs_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"{what} needs the package {error.name}: run pip install 'tausweep[agents]'."
        ) from None
