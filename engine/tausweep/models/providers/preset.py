"""A preset lists the ways in which a provider may differ from the others."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from tausweep.messages import Json
from tausweep.models.providers.endpoint import Api
from tausweep.models.providers.tiers import Tier


@dataclass(frozen=True)
class Preset:
    """All that sets a provider apart. Code asks for these fields, never for a provider's name."""

    url: str | None = None
    key_envs: tuple[str, ...] = ()
    url_envs: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    """Patterns of the vendor's own domains. A preset with none is self-hosted, and needs no key."""
    priced_as: str | None = None
    """The vendor's id in genai-prices."""
    api: Api = "chat"
    quota: Literal["shared", "per-model"] = "shared"
    concurrency: int | None = None
    metrics: tuple[str, str] | None = None
    """Its Prometheus gauges of the requests that are running, and of those that are queued."""
    base_path: str = ""
    """A base URL that stops short of this path is completed to it."""
    account_headers: Mapping[str, str] = field(default_factory=dict)
    """Headers that go with the vendor's key, and the variable that holds each."""

    # What a cloud adds.
    login: str | None = None
    """This names the library in `auth.py` that gives the credentials when no key is set."""
    regional_url: Callable[[str], str] | None = None
    region_envs: tuple[str, ...] = ()
    default_region: str | None = None
    project_envs: tuple[str, ...] = ()
    """Its paths name a project, as Vertex's do."""
    reserves_cap: bool = False
    """Its token quota is counted as `limits/reservations.py` says."""

    # What it serves.
    openai_api: bool = False
    """It has OpenAI's whole API, with Responses and embeddings in Base64."""
    anthropic_api: bool = False
    """It has the current version of Anthropic's API, and takes the key in `x-api-key` alone."""
    url_often_overridden: bool = False
    """Its URL is often pointed at other servers, which may not know the `renamed` parameters."""
    json_mode: bool = False
    states_cost: bool = False
    simulated: bool = False
    tiers: Mapping[str, Tier] = field(default_factory=dict)
    unusable_limits: tuple[str, ...] = ()
    """The endings of those `x-ratelimit-limit-` headers that are not known to be per minute."""

    # How its requests differ.
    renamed: Mapping[str, str] = field(default_factory=dict)
    nests_effort: bool = False
    refused_defaults: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    ignored_when_thinking: tuple[str, ...] = ()
    needs_tool_names: bool = False
    short_call_ids: bool = False
    turn_defaults: Json = field(default_factory=dict)
    """Reasoning state that every assistant turn must have, even one that another model wrote."""
    call_defaults: Json = field(default_factory=dict)
    """The reasoning state that a turn's first tool call must have."""
    needs_cache_key: bool = False
    marks_claude_cache: bool = False

    # What to advise a user who runs the server.
    tool_flags: str | None = None
    parses_tools: bool = False
    """It parses tool calls with no flags, and reports a bad call in its parser's own words."""
    context_flag: str | None = None
    port_hint: str = ""

    def owns(self, url: str) -> bool:
        return any(re.search(rf"\.{host}\Z", f".{urlsplit(url).hostname}") for host in self.hosts)
