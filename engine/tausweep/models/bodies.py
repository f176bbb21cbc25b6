"""The bytes of a request, and those of a reply as JSON."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import orjson
from xxhash import xxh3_64_hexdigest

from tausweep.errors import RequestRefused, TransientError
from tausweep.messages import Json
from tausweep.text import MAX_DEPTH, too_deep

_SHORTEST_SECRET = 16
"""Anything shorter could be an ordinary word, and hiding it would change what a model said."""


class Submitted(NamedTuple):
    """The provider has this request, and will bill for it whether or not it is collected."""

    id: str
    tier: str


@dataclass
class Pending:
    """A request in background mode, which an earlier launch may have submitted."""

    submitted: Submitted | None
    journal: Callable[[Submitted], None]


class Body:
    """A request's bytes, which are let go once sent and written again for a retry.

    Kept while the model thinks, they would be the largest part of an episode in flight.
    """

    __slots__ = ("_bytes", "_write", "amend", "digest", "pending", "size")

    def __init__(self, write: Callable[[], bytes]) -> None:
        self._write, self._bytes = write, write()
        self.size, self.digest = len(self._bytes), xxh3_64_hexdigest(self._bytes)
        self.amend: Callable[[bytes], bytes] | None = None
        """It adds what is sent but is no part of the request's hash."""
        self.pending: Pending | None = None

    def take(self) -> bytes:
        taken, self._bytes = self._bytes or self._write(), b""
        return self.amend(taken) if self.amend else taken


def parse_body(raw: bytes) -> Json:
    """A reply's JSON object. Python's parser takes what models send and orjson refuses."""
    try:
        body = orjson.loads(raw)
    except orjson.JSONDecodeError:
        try:
            body = json.loads(raw.decode("utf-8-sig", "replace"))
        except RecursionError:
            raise RequestRefused(f"the reply nests over {MAX_DEPTH} deep") from None
        except ValueError:
            raise TransientError(f"the reply is not JSON: {raw[:80]!r}") from None
    if too_deep(body, raw.count(b"{") + raw.count(b"[")):
        raise RequestRefused(f"the reply nests over {MAX_DEPTH} deep")
    if not isinstance(body, dict):
        raise TransientError(f"the reply is not a JSON object: {raw[:80]!r}")
    return body


def json_forms(hidden: Iterable[str]) -> list[bytes]:
    """Each secret in the ways that a server may write it inside a JSON string."""
    long = [secret for secret in hidden if len(secret) >= _SHORTEST_SECRET]
    quoted = [
        json.dumps(each, ensure_ascii=plain)[1:-1] for each in long for plain in (True, False)
    ]
    forms = (text.replace("/", slash) for text in quoted for slash in ("/", "\\/"))
    return [text.encode() for text in dict.fromkeys(forms)]
