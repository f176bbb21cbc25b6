"""What a provider puts round its models: a key, limits, failures, latency and a bill."""

import math
import time
import traceback
from collections import Counter
from dataclasses import dataclass
from random import Random

import orjson
from xxhash import xxh3_64_intdigest

from tausweep.mock import retrieval
from tausweep.mock.connection import Head, Response, http
from tausweep.mock.request import Chat, Refusal, Responder, needs_label

COUNTERS = (
    *("requests", "served", "conversations", "repeated", "unknown", "off_script", "limited"),
    *("faults", "unlabelled", "refused", "prompt_tokens", "cached_tokens", "completion_tokens"),
    *("connections", "in_flight", "peak_in_flight"),
)
_BYTES_PER_TOKEN = 4
_CACHE_MINIMUM, _CACHE_BLOCK = 1024, 128
_REMEMBERED = 250_000
_COMPLETION = (
    b'{"id":"chatcmpl-%d","object":"chat.completion","created":%d,"model":%b,'
    b'"choices":[{"index":0,"message":%b,"finish_reason":"%b"}],'
    b'"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,'
    b'"prompt_tokens_details":{"cached_tokens":%d}}}'
)


def _failure(status: int, message: str) -> Response:
    return Response(http(status, Refusal(status, "server_error", message).body))


FAULTS = {
    "500": _failure(500, "The server had an error."),
    "503": _failure(503, "The service is unavailable."),
    "529": _failure(529, "The service is overloaded."),
    "html": Response(http(502, b"<html><title>502 Bad Gateway</title></html>", kind=b"text/html")),
    "error-in-200": Response(http(200, b'{"error":{"code":502,"message":"No upstream reply."}}')),
    "cut": Response(http(200, _COMPLETION)[:-100], hang_up=True),
    "reset": Response(b"", hang_up=True),
}


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """See `tausweep mock --help`."""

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


class _Allowance:
    """A minute's limit, of which no more than one second's share can be saved up."""

    def __init__(self, unit: bytes, per_minute: int) -> None:
        self.unit, self.per_minute = unit, per_minute
        self.paid_until = 0.0

    def wait(self, cost: int, now: float) -> float:
        # A request that costs more than a second's share passes once nothing is owed.
        return self.paid_until - now + min(60 * cost / self.per_minute, 1.0) - 1.0

    def spend(self, cost: int, now: float) -> None:
        self.paid_until = max(self.paid_until, now) + 60 * cost / self.per_minute

    def headers(self, now: float) -> bytes:
        owed = max(0.0, self.paid_until - now)
        values = {
            b"limit": b"%d" % self.per_minute,
            b"remaining": b"%d" % max(0, self.per_minute * (1 - owed / 60)),
            b"reset": b"%dms" % math.ceil(1000 * owed),
        }
        return b"".join(b"x-ratelimit-%b-%b: %b\r\n" % (n, self.unit, v) for n, v in values.items())


class Provider:
    def __init__(self, players: Responder, conditions: Conditions) -> None:
        self.players, self.conditions = players, conditions
        self.stats: Counter[str] = Counter(dict.fromkeys(COUNTERS, 0))
        self._random = Random(conditions.seed)
        limits = {b"requests": conditions.rpm, b"tokens": conditions.tpm}
        limits |= {b"input-tokens": conditions.itpm, b"output-tokens": conditions.otpm}
        self._allowances = [_Allowance(unit, limit) for unit, limit in limits.items() if limit]
        self._recent: set[int] = set()
        self._older: set[int] = set()
        self._first_asked = self._last_served = 0.0

    def respond(self, head: Head, body: bytes) -> Response:
        try:
            if head.method == b"POST" and head.path.endswith(
                (b"/chat/completions", b"/embeddings")
            ):
                return self._complete(head, body)
            if (head.method, head.path) == (b"GET", b"/stats"):
                seconds = max(0.0, self._last_served - self._first_asked)
                return Response(http(200, orjson.dumps({**self.stats, "seconds": seconds})))
            raise Refusal(
                404, "not_found", "The mock has /v1/chat/completions, /v1/embeddings and /stats."
            )
        except Refusal as refusal:
            self.stats["unlabelled" if refusal.status == 428 else "refused"] += 1
            return Response(http(refusal.status, refusal.body), hang_up=head.method == b"HEAD")
        except Exception as error:
            # A domain's own code runs in here, and one bad task must not end the server.
            traceback.print_exc()
            return _failure(500, f"The mock failed with {type(error).__name__}: see its stderr.")

    def _complete(self, head: Head, body: bytes) -> Response:
        now = time.monotonic()
        self._first_asked = self._first_asked or now
        self.stats["requests"] += 1
        self._check_account(head)
        label = head.headers.get(b"x-tausweep-episode")
        if label is None and head.headers.get(b"user-agent", b"").startswith(b"tausweep/"):
            # Even where the task is plain the trial is not, and this client can say which.
            raise needs_label("The trial is not known.")
        if fault := self._fault(now):
            self.stats["faults"] += 1
            return fault
        prompt = len(body) // _BYTES_PER_TOKEN
        if head.path.endswith(b"/embeddings"):
            return self._embed(body, label, now)
        chat = Chat(body, None if label is None else label.decode("latin-1"))
        share = self.conditions.cached
        cached = _cached(chat, prompt) if share is None else int(share * prompt)
        if self._allowances and (limited := self._limited(_costs(prompt, cached, 0), now)):
            return limited

        rates = chat.roles == ["user"] and retrieval.RATING_SIGN in body
        message, finish, counter = retrieval.rating(chat) if rates else self.players.answer(chat)
        written = len(message) // _BYTES_PER_TOKEN
        self._count(prompt, cached, written, counter)
        if label or counter is None:
            self._note_repeat(xxh3_64_intdigest(body, xxh3_64_intdigest(label or b"")))
        for allowance in self._allowances:
            allowance.spend(_costs(prompt, cached, written)[allowance.unit], now)
        self._last_served = now
        about = self.stats["served"], time.time(), orjson.dumps(chat.model)
        reply = _COMPLETION % (*about, message, finish, prompt, written, prompt + written, cached)
        delay = self.conditions.latency * (0.5 + self._random.random())
        return Response(http(200, reply, self._limit_headers(now)), delay)

    def _embed(self, body: bytes, label: bytes | None, now: float) -> Response:
        reply, tokens = retrieval.embeddings(body)
        costs = _costs(tokens, 0, 0)
        if self._allowances and (limited := self._limited(costs, now)):
            return limited
        self._count(tokens, 0, 0, None)
        self._note_repeat(xxh3_64_intdigest(body, xxh3_64_intdigest(label or b"")))
        for allowance in self._allowances:
            allowance.spend(costs[allowance.unit], now)
        delay = self.conditions.latency * (0.5 + self._random.random())
        return Response(http(200, reply, self._limit_headers(now)), delay)

    def _check_account(self, head: Head) -> None:
        key, quota = self.conditions.key, self.conditions.quota
        if key and head.headers.get(b"authorization") != f"Bearer {key}".encode():
            raise Refusal(401, "invalid_api_key", "Incorrect API key provided.")
        if quota is not None and self.stats["served"] >= quota:
            raise Refusal(429, "insufficient_quota", "You exceeded your current quota.")

    def _fault(self, now: float) -> Response | None:
        outage, share = self.conditions.outage, self.conditions.faults
        if outage and outage[0] <= now - self._first_asked < sum(outage):
            return FAULTS["503"]
        if share and self._random.random() < share:
            return self._random.choice(list(FAULTS.values()))
        return None

    def _limited(self, costs: dict[bytes, int], now: float) -> Response | None:
        wait = max(a.wait(costs[a.unit], now) for a in self._allowances)
        if wait <= 0:
            return None
        self.stats["limited"] += 1
        headers = self._limit_headers(now)
        if headers:
            waits = math.ceil(wait), math.ceil(1000 * wait)
            headers += b"retry-after: %d\r\nretry-after-ms: %d\r\n" % waits
        refusal = Refusal(429, "rate_limit_exceeded", "Rate limit reached.")
        return Response(http(429, refusal.body, headers))

    def _limit_headers(self, now: float) -> bytes:
        given = self.conditions
        if not (self._allowances and given.limit_headers):
            return b""
        if not (given.itpm or given.otpm):
            return b"".join(allowance.headers(now) for allowance in self._allowances)
        limits = {allowance.unit: allowance.per_minute for allowance in self._allowances}
        if given.itpm and given.otpm:
            limits.setdefault(b"tokens", given.itpm + given.otpm)
        return b"".join(b"anthropic-ratelimit-%b-limit: %d\r\n" % each for each in limits.items())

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


def _costs(prompt: int, cached: int, written: int) -> dict[bytes, int]:
    """What a request takes from each limit."""
    return {
        b"requests": 1,
        b"tokens": prompt + written,
        b"input-tokens": prompt - cached,
        b"output-tokens": written,
    }


def _cached(chat: Chat, prompt: int) -> int:
    """As OpenAI caches: the previous request of the conversation, in blocks, if long enough."""
    if len(chat.roles) < 4:
        return 0
    earlier = prompt - (len(chat.text(-1)) + len(chat.text(-2))) // _BYTES_PER_TOKEN - 32
    return earlier - earlier % _CACHE_BLOCK if earlier >= _CACHE_MINIMUM else 0
