"""The provider checks keys, enforces rate limits, adds errors and latency, and counts usage."""

import math
import re
import time
import traceback
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random

import orjson
from xxhash import xxh3_64_intdigest

from tausweep.mock.apis import APIS, as_chat, from_chat
from tausweep.mock.request import ApiError, Chat, MockResponse, Responder, needs_label
from tausweep.mock.roles import retrieval
from tausweep.models.bodies import parse_body
from tausweep.models.streams import to_events

COUNTERS = (
    *("requests", "served", "conversations", "repeated", "unknown", "off_script", "limited"),
    *("faults", "unlabelled", "refused", "prompt_tokens", "cached_tokens", "completion_tokens"),
    *("connections", "in_flight", "peak_in_flight"),
)
_PATHS = ("/chat/completions", "/responses", "/messages", "/embeddings")
_BYTES_PER_TOKEN = 4
_CACHE_MINIMUM, _CACHE_BLOCK = 1024, 128
_REMEMBERED = 250_000
_COMPLETION = (
    b'{"id":"chatcmpl-%d","object":"chat.completion","created":%d,"model":%b,'
    b'"choices":[{"index":0,"message":%b,"finish_reason":"%b"}],'
    b'"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,'
    b'"prompt_tokens_details":{"cached_tokens":%d}}}'
)


def _server_error(status: int, message: str) -> MockResponse:
    return ApiError(status, "server_error", message).response


_UNAVAILABLE = _server_error(503, "The service is unavailable.")
_INJECTED_ERRORS = (
    _server_error(500, "The server had an error."),
    _UNAVAILABLE,
    _server_error(529, "The service is overloaded."),
    MockResponse(
        502, b"<html><title>502 Bad Gateway</title></html>", {"Content-Type": "text/html"}
    ),
    MockResponse(200, b'{"error":{"code":502,"message":"No upstream reply."}}'),
    MockResponse(200, _COMPLETION, hang_up_after=100),
    MockResponse(200, b"", hang_up_after=0),
)
_STREAMED = re.compile(rb'"stream":\s*true')
_BEGUN = b'data: {"choices":[{"index":0,"delta":{"role":"assistant","content":"One mo"}}]}\n\n'
_BROKEN_STREAMS = (
    MockResponse(200, b"", events=[_BEGUN]),
    MockResponse(200, b"", events=[_BEGUN, b'data: {"error":{"code":502}}\n\ndata: [DONE]\n\n']),
)


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """Each field is a flag of `tausweep mock`, whose help explains it."""

    latency: float = 0.0
    rpm: int | None = None
    tpm: int | None = None
    itpm: int | None = None
    otpm: int | None = None
    cached: float | None = None
    limit_headers: bool = True
    faults: float = 0.0
    outage: tuple[float, float] | None = None
    quota: int | None = None
    key: str | None = None
    seed: int = 0


class _Bucket:
    """A bucket enforces a limit per minute, and holds at most one second's share of it."""

    def __init__(self, unit: str, per_minute: int) -> None:
        self.unit, self.per_minute = unit, per_minute
        self.full_at = 0.0

    def wait(self, cost: int, now: float) -> float:
        # A request that costs more than a second's share is admitted once the bucket is full.
        return self.full_at - now + min(60 * cost / self.per_minute, 1.0) - 1.0

    def spend(self, cost: int, now: float) -> None:
        self.full_at = max(self.full_at, now) + 60 * cost / self.per_minute

    def headers(self, now: float) -> dict[str, str]:
        reset = max(0.0, self.full_at - now)
        remaining = int(max(0, self.per_minute * (1 - reset / 60)))
        return {
            f"x-ratelimit-limit-{self.unit}": str(self.per_minute),
            f"x-ratelimit-remaining-{self.unit}": str(remaining),
            f"x-ratelimit-reset-{self.unit}": f"{math.ceil(1000 * reset)}ms",
        }


class Provider:
    def __init__(self, responder: Responder, conditions: Conditions) -> None:
        self.responder, self.conditions = responder, conditions
        self.stats: Counter[str] = Counter(dict.fromkeys(COUNTERS, 0))
        self._random = Random(conditions.seed)
        limits = {"requests": conditions.rpm, "tokens": conditions.tpm}
        limits |= {"input-tokens": conditions.itpm, "output-tokens": conditions.otpm}
        self._buckets = [_Bucket(unit, limit) for unit, limit in limits.items() if limit]
        self._recent: set[int] = set()
        self._older: set[int] = set()
        self._first_asked = self._last_served = 0.0

    def respond(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> MockResponse:
        try:
            if method == "POST" and path.endswith(_PATHS):
                return self._serve(path, headers, body)
            if (method, path) == ("GET", "/stats"):
                seconds = max(0.0, self._last_served - self._first_asked)
                return MockResponse(200, orjson.dumps({**self.stats, "seconds": seconds}))
            served = ", ".join(f"/v1{path}" for path in _PATHS)
            raise ApiError(404, "not_found", f"The mock has {served} and /stats.")
        except ApiError as error:
            self.stats["unlabelled" if error.response.status == 428 else "refused"] += 1
            return error.response
        except Exception as error:
            # A domain's own code runs in here, and one bad task must not end the server.
            traceback.print_exc()
            name = type(error).__name__
            return _server_error(500, f"The mock failed with {name}: see its stderr.")

    def _serve(self, path: str, headers: Mapping[str, str], body: bytes) -> MockResponse:
        now = time.monotonic()
        self._first_asked = self._first_asked or now
        self.stats["requests"] += 1
        self._check_account(headers)
        label = headers.get("X-Tausweep-Episode")
        if label is None and headers.get("User-Agent", "").startswith("tausweep/"):
            # A request may show its task but never its trial, and this client can send both.
            raise needs_label("The trial is not known.")
        if error := self._injected_error(now, body):
            self.stats["faults"] += 1
            return error
        prompt, api = len(body) // _BYTES_PER_TOKEN, APIS.get(path.rpartition("/")[2], "chat")
        if path.endswith("/embeddings"):
            chat, cached = None, 0
            reply = retrieval.embeddings(body, prompt)
        else:
            chat, share = Chat(as_chat(api, body), label), self.conditions.cached
            cached = _cached(chat, prompt) if share is None else int(share * prompt)
        if self._buckets and (error := self._rate_limit_error(_costs(prompt, cached, 0), now)):
            return error

        written, counter = 0, None
        if chat:
            reranks = chat.roles == ["user"] and retrieval.RATING_MARKER in body
            answer = retrieval.rating if reranks else self.responder.answer
            message, finish, counter = answer(chat)
            written = len(message) // _BYTES_PER_TOKEN
            about = self.stats["served"] + 1, time.time(), orjson.dumps(chat.model)
            usage = prompt, written, prompt + written, cached
            reply = from_chat(api, _COMPLETION % (*about, message, finish, *usage))
            self._last_served = now
        self._count(prompt, cached, written, counter)
        if label or counter is None:
            self._note_repeat(xxh3_64_intdigest(body, xxh3_64_intdigest(ascii(label).encode())))
        for bucket in self._buckets:
            bucket.spend(_costs(prompt, cached, written)[bucket.unit], now)
        delay = self.conditions.latency * (0.5 + self._random.random())
        events = []
        if chat and chat.stream:
            events = to_events(api, parse_body(reply), usage=chat.streams_usage)
        return MockResponse(200, reply, self._limit_headers(now), delay, events=events)

    def _check_account(self, headers: Mapping[str, str]) -> None:
        key, quota = self.conditions.key, self.conditions.quota
        if (
            key
            and headers.get("Authorization") != f"Bearer {key}"
            and headers.get("X-Api-Key") != key
        ):
            raise ApiError(401, "invalid_api_key", "Incorrect API key provided.")
        if quota is not None and self.stats["served"] >= quota:
            raise ApiError(429, "insufficient_quota", "You exceeded your current quota.")

    def _injected_error(self, now: float, body: bytes = b"") -> MockResponse | None:
        outage, share = self.conditions.outage, self.conditions.faults
        if outage and outage[0] <= now - self._first_asked < sum(outage):
            return _UNAVAILABLE
        if share and self._random.random() < share:
            broken = _BROKEN_STREAMS if _STREAMED.search(body) else ()
            return self._random.choice(_INJECTED_ERRORS + broken)
        return None

    def _rate_limit_error(self, costs: dict[str, int], now: float) -> MockResponse | None:
        wait = max(bucket.wait(costs[bucket.unit], now) for bucket in self._buckets)
        if wait <= 0:
            return None
        self.stats["limited"] += 1
        if headers := self._limit_headers(now):
            headers["retry-after"] = str(math.ceil(wait))
            headers["retry-after-ms"] = str(math.ceil(1000 * wait))
        error = ApiError(429, "rate_limit_exceeded", "Rate limit reached.")
        return error.response._replace(headers=headers)

    def _limit_headers(self, now: float) -> dict[str, str]:
        given = self.conditions
        if not given.limit_headers:
            return {}
        if not (given.itpm or given.otpm):
            return {k: v for bucket in self._buckets for k, v in bucket.headers(now).items()}
        limits = {bucket.unit: bucket.per_minute for bucket in self._buckets}
        if given.itpm and given.otpm:
            limits.setdefault("tokens", given.itpm + given.otpm)
        return {f"anthropic-ratelimit-{unit}-limit": str(limit) for unit, limit in limits.items()}

    def _count(self, prompt: int, cached: int, written: int, counter: str | None) -> None:
        stats = self.stats
        stats["served"] += 1
        stats["prompt_tokens"] += prompt
        stats["cached_tokens"] += cached
        stats["completion_tokens"] += written
        if counter:
            stats[counter] += 1

    def _note_repeat(self, digest: int) -> None:
        self.stats["repeated"] += digest in self._recent or digest in self._older
        if len(self._recent) >= _REMEMBERED:
            self._recent, self._older = set(), self._recent
        self._recent.add(digest)


def _costs(prompt: int, cached: int, written: int) -> dict[str, int]:
    """Returns what a request takes from each bucket."""
    return {
        "requests": 1,
        "tokens": prompt + written,
        "input-tokens": prompt - cached,
        "output-tokens": written,
    }


def _cached(chat: Chat, prompt: int) -> int:
    """The previous request counts as cached, in blocks and if it is long enough, as at OpenAI."""
    if len(chat.roles) < 4:
        return 0
    earlier = prompt - (len(chat.text(-1)) + len(chat.text(-2))) // _BYTES_PER_TOKEN - 32
    return earlier - earlier % _CACHE_BLOCK if earlier >= _CACHE_MINIMUM else 0
