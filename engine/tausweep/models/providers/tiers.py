"""Service tiers change a request's price and speed, and never what is measured.

So a tier's fields join the body only as it is sent, and are in no setup and no request's hash.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tausweep.errors import ProviderError, TransientError
from tausweep.messages import Json
from tausweep.text import json_bytes

STANDARD = "standard"
_RATE_LIMIT = re.compile(
    r"rate.?limit|quota|per min|too many (requests|tokens)|slow.down", re.IGNORECASE
)


@dataclass(frozen=True)
class Tier:
    """How one vendor is asked for one tier."""

    fields: Json = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    spare_capacity: bool = False
    """It turns requests away, unbilled, whenever the vendor is busy."""
    timeout: float | None = None
    """It replaces the default time limit on a request."""
    ended_with_gpt: tuple[int, int] | None = None
    """The first version of GPT that lacks it."""
    window: str | None = None
    """It is OpenAI's background mode, with so long to finish a response."""
    share: float | None = None
    """The tier's price as a share of the standard one, where genai-prices lists none."""

    @property
    def cheap(self) -> bool:
        return self.spare_capacity or bool(self.window)

    @cached_property
    def _ending(self) -> bytes:
        return b"," + json_bytes(self.fields)[1:] if self.fields else b"}"

    def added_to(self, body: bytes) -> bytes:
        return body[:-1] + self._ending

    def is_full(self, error: ProviderError) -> bool:
        """Whether the error means want of capacity. The usual rate limits apply here too."""
        busy = isinstance(error, TransientError) and error.status in (429, 503)
        return self.spare_capacity and busy and not _RATE_LIMIT.search(error.quote)


FLEX = Tier({"service_tier": "flex"}, spare_capacity=True, timeout=900.0)
PRIORITY = Tier({"service_tier": "priority"})
BACKGROUND = {
    f"background-{window}": Tier(
        {"background": True, "service_tier": "default"}, window=window, share=share
    )
    for window, share in (("2h", 0.7), ("8h", 0.6))
}
