"""OpenAI's embeddings. Each message's text is an input, and `native` holds the vectors."""

from base64 import b64decode
from collections.abc import Sequence
from typing import Any

import numpy as np

from tausweep.messages import Json, Message, Reply
from tausweep.models.providers.classify import classify_inside
from tausweep.models.providers.endpoint import Endpoint, RequestOptions
from tausweep.models.wires.chat import ChatWire
from tausweep.models.wires.reading import malformed, objects, string
from tausweep.text import json_bytes


class EmbeddingsWire(ChatWire):
    route = "/embeddings"
    streams = False

    def __init__(self, endpoint: Endpoint, request: RequestOptions) -> None:
        super().__init__(endpoint, request)
        # Base64 is a quarter of the size, but not every server has it.
        form = "base64" if self.preset.openai_api else "float"
        self._fields = {"encoding_format": form, **self.sent}

    def encode(
        self, messages: Sequence[Message], tools: Sequence[Json], conversation: str
    ) -> bytes:
        return json_bytes({"input": [message.text for message in messages], **self._fields})

    def decode(self, body: Json) -> Reply:
        if body.get("error") or body.get("object") == "error":
            raise classify_inside(self.endpoint, self.model, body)
        try:
            items = sorted(objects(body.get("data"), "data"), key=lambda e: e.get("index") or 0)
            vectors = np.array([_numbers(item["embedding"]) for item in items], np.float32)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise malformed("its embeddings are not lists of numbers") from None
        if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
            raise malformed("it has no finite embeddings")
        message = Message("assistant", "{} × {} numbers".format(*vectors.shape), native=vectors)
        return Reply(message, self.usage(body.get("usage")), string(body.get("model")))


def _numbers(embedding: Any) -> Any:
    return np.frombuffer(b64decode(embedding), "<f4") if isinstance(embedding, str) else embedding
