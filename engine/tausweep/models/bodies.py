"""A reply's bytes as JSON, within limits."""

import json

import orjson

from tausweep.errors import RequestRefused, TransientError
from tausweep.messages import Json
from tausweep.text import MAX_DEPTH, too_deep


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
