"""Simulates an embedder and a reranker. Texts that share words get similar vectors."""

import re
from base64 import b64encode
from collections import Counter
from hashlib import sha256
from struct import pack

import orjson

from tausweep.mock.request import Answer, Chat, malformed
from tausweep.mock.simulation import say

_SIZE = 256
RATING_MARKER = b'"relevance_score"'


def embedding(text: str) -> list[float]:
    vector = [byte / 256 for byte in sha256(text.encode()).digest()]
    vector += [0.0] * (_SIZE - len(vector))
    for word, count in Counter(re.findall("[a-z0-9]+", text.lower())).items():
        place, sign = sha256(word.encode()).digest()[:2]
        vector[place] += -count if sign % 2 else count
    return vector


def embeddings(body: bytes, tokens: int) -> bytes:
    try:
        request = orjson.loads(body)
        texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
        model, vectors = request["model"], [embedding(text) for text in texts]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise malformed("Send JSON with a model's name and an input of texts.") from None
    packed = request.get("encoding_format") == "base64"
    data = [
        {
            "object": "embedding",
            "index": at,
            "embedding": b64encode(pack(f"<{_SIZE}f", *vector)).decode() if packed else vector,
        }
        for at, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return orjson.dumps({"object": "list", "data": data, "model": model, "usage": usage})


def rating(chat: Chat) -> Answer:
    """The rating comes from the prompt's hash. Like a model's, it may lie just outside 0 to 10."""
    score = sha256(chat.text(0).encode(errors="replace")).digest()[0] % 13 - 1
    return say(f'{{"relevance_score": {score}}}')
