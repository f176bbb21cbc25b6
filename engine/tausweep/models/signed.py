"""A route whose requests carry a cloud's credentials, which are added as each is sent."""

import re
from collections.abc import Mapping

import aiohttp

from tausweep.models.providers.auth import Credentials
from tausweep.models.providers.endpoint import Endpoint
from tausweep.models.streams.events import Assembler
from tausweep.models.transport import Answer, Route

_STALE = re.compile(rb"ExpiredToken|UnrecognizedClient|security token .{0,40}(expired|invalid)")
"""AWS says this in a 403, where others answer 401."""


class SignedRoute(Route):
    def __init__(
        self, endpoint: Endpoint, url: str, headers: Mapping[str, str], credentials: Credentials
    ) -> None:
        super().__init__(endpoint, url, headers)
        self._credentials = credentials

    async def post(
        self,
        session: aiohttp.ClientSession,
        body: bytes,
        headers: Mapping[str, str] | None = None,
        stream: Assembler | None = None,
    ) -> Answer:
        """A request whose token is refused is sent once more, with a new one."""
        for _ in range(2):
            token = await self._credentials.token()
            signed = {**(headers or {}), **token.headers(str(self.url), body)}
            status, answered, raw = await super().post(session, body, signed, stream)
            for secret in token.in_json:
                raw = raw.replace(secret, b"[redacted]")
            if status != 401 and not (status == 403 and _STALE.search(raw)):
                break
            self._credentials.reject(token)
        return status, answered, raw
