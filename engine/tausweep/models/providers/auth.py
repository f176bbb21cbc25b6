"""Credentials that expire, from each cloud's own library. Each process fetches its own."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property
from typing import Any, NamedTuple

from tausweep.errors import TransientError, UsageError
from tausweep.models.bodies import json_forms
from tausweep.models.providers.endpoint import Endpoint
from tausweep.text import printable

AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_AHEAD = 240.0
"""A token is renewed this many seconds before it expires, or else halfway through its life."""
_AWS_SECONDS = 300.0
"""botocore renews credentials that have 10 minutes left, so those that it gives last this long."""
_AFTER_FAILURE = 10.0
_QUOTED_CHARACTERS = 240


@dataclass(frozen=True, repr=False)
class Token:
    secrets: tuple[str, ...]
    expires: float
    headers: Callable[[str, bytes], Mapping[str, str]]
    """This gives the headers for posting a body to a URL at this moment."""

    @cached_property
    def in_json(self) -> list[bytes]:
        return json_forms(self.secrets)


def _aws(endpoint: Endpoint) -> Iterator[Token]:
    from botocore.session import Session

    if (credentials := Session().get_credentials()) is None:
        raise LookupError("none were found")
    while True:
        yield _signing(credentials.get_frozen_credentials(), endpoint.region)


def _signing(frozen: Any, region: str | None) -> Token:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    def headers(url: str, body: bytes) -> Mapping[str, str]:
        request = AWSRequest("POST", url, data=body)
        service = "bedrock-mantle" if "//bedrock-mantle." in url else "bedrock"
        SigV4Auth(frozen, service, region).add_auth(request)
        return dict(request.headers)

    return Token(tuple(filter(None, frozen[:3])), time.time() + _AWS_SECONDS, headers)


def _google(endpoint: Endpoint) -> Iterator[Token]:
    import google.auth
    from google.auth.transport.requests import Request

    credentials: Any = google.auth.default(scopes=[_GOOGLE_SCOPE])[0]
    payer = credentials.quota_project_id
    while True:
        credentials.refresh(Request())
        expiry = credentials.expiry
        expires = expiry.replace(tzinfo=UTC).timestamp() if expiry else float("inf")
        yield _bearer(credentials.token, expires, {"x-goog-user-project": payer} if payer else {})


def _azure(endpoint: Endpoint) -> Iterator[Token]:
    from azure.identity import DefaultAzureCredential

    # It logs a page for each failure, which Python would print beside our own message.
    if not (log := logging.getLogger("azure.identity")).handlers:
        log.addHandler(logging.NullHandler())
    credential = DefaultAzureCredential()
    while True:
        token = credential.get_token(endpoint.scope or AZURE_SCOPE)
        yield _bearer(token.token, token.expires_on, {})


def _bearer(token: str, expires: float, more: Mapping[str, str]) -> Token:
    headers = {"Authorization": f"Bearer {token}", **more}
    return Token((token,), expires, lambda url, body: headers)


class _Library(NamedTuple):
    tokens: Callable[[Endpoint], Iterator[Token]]
    cloud: str
    login: str


_LIBRARIES = {
    "aws": _Library(_aws, "AWS", "aws sso login"),
    "google": _Library(_google, "Google Cloud", "gcloud auth application-default login"),
    "azure": _Library(_azure, "Azure", "az login"),
}
"""They are listed by the name of the extra that installs each."""


def check_login(endpoint: Endpoint) -> None:
    """Refuse an endpoint that has neither a key nor credentials, before anything is spent."""
    library = _LIBRARIES[endpoint.login or ""]
    try:
        next(library.tokens(endpoint))
        return
    except ImportError:
        other = f"To sign in to {library.cloud} instead, install 'tausweep[{endpoint.login}]'."
    except Exception as error:  # The libraries' errors have no root in common.
        other = (
            f"Or sign in to {library.cloud}, as with `{library.login}`, since its library has no "
            f"credentials ({_quoted(error)})."
        )
    raise UsageError(
        f"Endpoint {endpoint.name!r} needs a key: set {endpoint.key_env} in the environment or "
        f"in .env. {other}"
    )


def _quoted(error: Exception) -> str:
    return printable(" ".join(str(error).split()))[:_QUOTED_CHARACTERS]


class Credentials:
    """An endpoint's current token. One thread renews it, however many requests wait."""

    def __init__(self, endpoint: Endpoint, secrets: set[str]) -> None:
        """Every token's secrets are added to `secrets`."""
        self._endpoint, self._secrets = endpoint, secrets
        self._library = _LIBRARIES[endpoint.login or ""]
        self._tokens: Iterator[Token] | None = None
        self._token: Token | None = None
        self._renew_at = 0.0
        self._renewal: asyncio.Task[Token | str] | None = None

    async def token(self) -> Token:
        now, token = time.time(), self._token
        if token and now < self._renew_at:
            return token
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
        if token and now < token.expires - _AFTER_FAILURE:
            return token
        renewed = await asyncio.shield(self._renewal)
        if isinstance(renewed, str):
            # The sweep waits as in any outage, so its user has time to sign in again.
            raise TransientError(
                f"The {self._library.cloud} credentials of endpoint {self._endpoint.name!r} cannot "
                f"be renewed ({renewed}): sign in again, as with `{self._library.login}`."
            )
        return renewed

    def reject(self, token: Token) -> None:
        """Forget a token that the server refused, and the library's cache, which still has it."""
        if token is self._token:
            self._token = self._tokens = None

    async def _renew(self) -> Token | str:
        """Return the next token, or why there is none."""
        tokens = self._tokens = self._tokens or self._library.tokens(self._endpoint)
        try:
            token = self._token = await asyncio.to_thread(tokens.__next__)
        except Exception as error:
            self._tokens = None
            if self._token:
                self._renew_at = min(time.time() + _AFTER_FAILURE, self._token.expires)
            return _quoted(error)
        self._secrets.update(token.secrets)
        self._renew_at = max(token.expires - _AHEAD, (time.time() + token.expires) / 2)
        return token
