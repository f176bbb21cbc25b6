"""Where a model is served, and which options its requests have."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from tausweep.secret_patterns import POSSIBLE_SECRET_NAME

Api = Literal["chat", "responses", "anthropic", "converse"]

REQUEST_VERSION = 2
"""Raise it with any change to the bytes that the same settings send, and keep the old encoding.

The journal knows a reply by its request's bytes, so a stored setup is resumed in its own version.
Version 1 sends a cache key per episode, ignored parameters, and the same cap at every effort.
"""


def provider_name(written: str) -> str:
    return written.strip().lower().replace("llama.cpp", "llamacpp")


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """A provider's preset, with the user's settings and environment applied."""

    name: str
    preset: str
    urls: tuple[str, ...]
    """Base URLs, without a trailing slash. Several are replicas of one model."""
    key_env: str | None = None
    key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    login: str | None = None
    """The cloud whose library gives the credentials, where there is no key."""
    scope: str | None = None
    region: str | None = None
    project: str | None = None
    api: Api | None = None
    """None lets the preset choose for each model."""
    hosted: bool = False
    """The URL is the vendor's own, not a gateway's or a local server's."""
    cache: bool = True
    tool_names: bool | None = None
    """Whether a Chat tool result carries `name`. None leaves it to the benchmark."""
    anthropic_version: str | None = None
    proxy: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    rpm: float | None = None
    tpm: float | None = None
    quota: Literal["shared", "per-model"] = "shared"
    concurrency: int | None = None
    """The most conversations that a sweep ramps up to when it is given no number."""
    tier: str | None = None
    """One of its preset's `tiers`, or None for the standard one."""
    concurrency_given: bool = False
    """`concurrency` is the user's own, so automatic concurrency too stays within it."""
    stream: bool | None = None
    """None streams only where a model or its gateway needs it."""
    timeout: float = 600.0
    attempts: int = 14
    patience: float | None = None
    price_per_hour: float | None = None
    """This is the price of the whole endpoint, and replaces any price for tokens."""
    prices: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """The dollars per million `input`, `cached`, `cache_write` and `output`, by model or `*`."""


@dataclass(frozen=True, kw_only=True)
class RequestOptions:
    """What every request of one role has in common, whatever the provider's format."""

    model: str
    """The name that the endpoint knows, without our `provider/`."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """What the user set, of `temperature`, `top_p`, `max_tokens`, `reasoning_effort` and
    `parallel_tool_calls`. Sent unless it is known to be ignored. None sends nothing, and
    cancels a default."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The benchmark's values for those, `tool_choice` and `seed`. They are left out where the
    model or the wire format is known to refuse them."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """More fields for the body, sent as they are and overriding ours."""
    api: Api | None = None
    tool_names: bool = True
    embeds: bool = False
    """It asks for embeddings, and not for a reply."""
    version: int = REQUEST_VERSION


def secrets(endpoint: Endpoint) -> list[str]:
    """What must reach no file or log, longest first, so that no part outlives its whole."""
    found = [endpoint.key, *getattr(endpoint.headers, "filled", ())]
    for header, value in endpoint.headers.items():
        if POSSIBLE_SECRET_NAME.search(header):
            found += [value, value.rpartition(" ")[2]]
    for url in (*endpoint.urls, endpoint.proxy or ""):
        parts = urlsplit(url)
        if password := parts.password or parts.username:
            found += [password, unquote(password)]
    return sorted({secret for secret in found if secret}, key=lambda text: (-len(text), text))
