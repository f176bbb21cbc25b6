"""Whether a model's next reply is streamed. That changes no result, so it may change midway."""

import re

from tausweep.errors import ModelError, ProviderError, RequestRefused, TransientError
from tausweep.models.bodies import Body
from tausweep.models.streams import ASSEMBLERS
from tausweep.models.streams.events import Assembler
from tausweep.models.wires.writing import Wire

_LONGEST_UNSTREAMED = 21_333
"""Anthropic's own SDK refuses to ask for more tokens than this without a stream."""
_ABOUT_STREAMS = re.compile(r"\bstream(ing|ed|_options)?\b", re.IGNORECASE)


class Streaming:
    """`failed` is shared by a model's roles. It holds True once a stream has been refused, and
    False once a whole reply has been, or has been cut off by a gateway.
    """

    def __init__(self, wire: Wire, wanted: bool | None, failed: set[bool]) -> None:
        self._assembler = ASSEMBLERS.get(wire.api) if wire.streams else None
        self._wanted = wanted if self._assembler and "stream" not in wire.sent else False
        self._failed = failed
        cap = wire.sent.get("max_tokens") if wire.api == "anthropic" else None
        self._long = isinstance(cap, int) and cap > _LONGEST_UNSTREAMED
        self._fields = b',"stream":true}'
        if wire.api == "chat" and "stream_options" not in wire.sent:
            self._fields = b',"stream":true,"stream_options":{"include_usage":true}}'

    @property
    def on(self) -> bool:
        if self._wanted is not None:
            return self._wanted
        return True not in self._failed if self._failed else self._long

    def start(self) -> Assembler | None:
        return self._assembler() if self._assembler and self.on else None

    def take(self, body: Body) -> bytes:
        """The request's bytes, asking for a stream. Its hash stays that of the whole reply's."""
        return body.take()[:-1] + self._fields

    def learn(self, error: ProviderError, *, streamed: bool, cut_off: bool) -> ProviderError:
        """Give the error to raise, which is transient if the other way is yet to be tried."""
        if self._wanted is not None:
            return error
        if cut_off and not streamed:
            self._failed.add(False)
        elif type(error) in (ModelError, RequestRefused) and _ABOUT_STREAMS.search(error.quote):
            self._failed.add(streamed)
            if self.on != streamed:
                return TransientError(str(error))
        return error
