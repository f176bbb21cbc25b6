"""The mock meters as Anthropic does."""

import json
from types import SimpleNamespace

from tausweep.mock.provider import Conditions, Provider
from tausweep.mock.request import Answer

BODY = json.dumps({"model": "m", "messages": [{"role": "user", "content": "x" * 39_900}]}).encode()


def test_cache_reads_are_free_and_the_total_is_the_sum(monkeypatch):
    monkeypatch.setattr("tausweep.mock.provider.time.monotonic", lambda: 100.0)
    responder = SimpleNamespace(answer=lambda chat: Answer(b"{}"))
    provider = Provider(responder, Conditions(rpm=6000, itpm=800_000, otpm=160_000, cached=0.95))
    replies = [provider.respond("POST", "/v1/chat/completions", {}, BODY) for _ in range(30)]
    assert (provider.stats["served"], provider.stats["limited"]) == (26, 4)
    limits = {"requests": 6000, "input-tokens": 800_000, "output-tokens": 160_000}
    for kind, limit in (limits | {"tokens": 960_000}).items():
        assert replies[0].headers[f"anthropic-ratelimit-{kind}-limit"] == str(limit)
