"""The providers that are known by name, and how settings make an endpoint of one."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.models.providers.auth import check_login
from tausweep.models.providers.endpoint import Api, Endpoint, provider_name
from tausweep.models.providers.tiers import BACKGROUND, FLEX, PRIORITY, STANDARD, Tier
from tausweep.text import choose, suggest

GENERIC = "generic"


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
    """Whose library in `auth.py` gives the credentials when no key is set."""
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
    imitated: bool = False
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
    """The same, for a turn's first tool call."""
    needs_cache_key: bool = False
    marks_claude_cache: bool = False

    # What to advise a user who runs the server.
    tool_flags: str | None = None
    parses_tools: bool = False
    """It parses tool calls with no flags, and reports a bad call in its parser's own words."""
    context_flag: str | None = None
    port_hint: str = ""


def _vendor(prefix: str, url: str, **differences: Any) -> Preset:
    usual: dict[str, Any] = {
        "key_envs": (f"{prefix}_API_KEY",),
        "url_envs": (f"{prefix}_BASE_URL",),
        "hosts": (re.escape(urlsplit(url).hostname or ""),),
        "priced_as": prefix.lower(),
        "quota": "per-model",
    }
    return Preset(url, **usual | differences)


def _server(prefix: str, port: int, **differences: Any) -> Preset:
    url, keys, urls = f"http://127.0.0.1:{port}/v1", f"{prefix}_API_KEY", f"{prefix}_BASE_URL"
    return Preset(url, (keys,), (urls,), base_path="/v1", **differences)


def _vertex_url(region: str) -> str:
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"


_REGION = "[a-z0-9]+(?:-[a-z0-9]+)*"
_AWS_REGION = r"[a-z]{2}(-[a-z]+)+-\d+"
_VERTEX_TIER = "X-Vertex-AI-LLM-Shared-Request-Type"
_GEMINI: dict[str, Any] = {
    "priced_as": "google",
    "refused_defaults": ("seed", "parallel_tool_calls"),
    "needs_tool_names": True,
    "call_defaults": {
        "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
    },
}

PRESETS: Mapping[str, Preset] = {
    "openai": _vendor(
        "OPENAI",
        "https://api.openai.com/v1",
        url_envs=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        account_headers={
            "OpenAI-Organization": "OPENAI_ORG_ID",
            "OpenAI-Project": "OPENAI_PROJECT_ID",
        },
        openai_api=True,
        imitated=True,
        tiers={"flex": replace(FLEX, ended_with_gpt=(6, 2)), "priority": PRIORITY, **BACKGROUND},
        json_mode=True,
        renamed={"max_tokens": "max_completion_tokens"},
    ),
    "anthropic": _vendor(
        "ANTHROPIC",
        "https://api.anthropic.com",
        key_envs=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        api="anthropic",
        anthropic_api=True,
        refused_defaults=("seed",),
    ),
    "azure": Preset(
        key_envs=("AZURE_OPENAI_API_KEY",),
        url_envs=("AZURE_OPENAI_ENDPOINT", "AZURE_BASE_URL"),
        hosts=(r"(openai|cognitiveservices|services\.ai)\.azure\.com",),
        login="azure",
        priced_as="azure",
        quota="per-model",
        base_path="/openai/v1",
        openai_api=True,
        json_mode=True,
        renamed={"max_tokens": "max_completion_tokens"},
        needs_cache_key=True,
        tiers={"flex": FLEX, "priority": PRIORITY},
    ),
    "gemini": _vendor(
        "GEMINI",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        tiers={"flex": FLEX, "priority": PRIORITY},
        **_GEMINI,
    ),
    "bedrock": Preset(
        key_envs=("AWS_BEARER_TOKEN_BEDROCK",),
        url_envs=("BEDROCK_BASE_URL",),
        hosts=(
            rf"bedrock-runtime(-fips)?\.{_AWS_REGION}\.(vpce\.)?amazonaws\.com",
            rf"bedrock-mantle\.{_AWS_REGION}\.api\.aws",
        ),
        priced_as="aws",
        api="converse",
        quota="per-model",
        login="aws",
        regional_url="https://bedrock-runtime.{}.amazonaws.com".format,
        region_envs=("AWS_REGION", "AWS_DEFAULT_REGION"),
        reserves_cap=True,
        tiers={
            "flex": replace(FLEX, fields={"serviceTier": {"type": "flex"}}),
            "priority": Tier({"serviceTier": {"type": "priority"}}),
        },
    ),
    "vertex": Preset(
        key_envs=("VERTEX_ACCESS_TOKEN",),
        url_envs=("VERTEX_BASE_URL",),
        hosts=(rf"({_REGION}-)?aiplatform(\.(us|eu)\.rep)?\.googleapis\.com",),
        quota="per-model",
        login="google",
        regional_url=_vertex_url,
        region_envs=("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION", "VERTEXAI_LOCATION"),
        default_region="global",
        project_envs=("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID", "VERTEXAI_PROJECT"),
        anthropic_api=True,
        tiers={"flex": replace(FLEX, fields={}, headers={_VERTEX_TIER: "flex"})},
        **_GEMINI,
    ),
    "openrouter": _vendor(
        "OPENROUTER",
        "https://openrouter.ai/api/v1",
        quota="shared",
        states_cost=True,
        nests_effort=True,
        marks_claude_cache=True,
    ),
    "deepseek": _vendor(
        "DEEPSEEK",
        "https://api.deepseek.com",
        quota="shared",
        ignored_when_thinking=("temperature",),
        turn_defaults={"reasoning_content": ""},
    ),
    "together": _vendor(
        "TOGETHER",
        "https://api.together.xyz/v1",
        hosts=(r"api\.together\.(xyz|ai)",),
        unusable_limits=("requests", "tokens", "minute"),  # Some plans count by the second.
    ),
    "groq": _vendor("GROQ", "https://api.groq.com/openai/v1", unusable_limits=("requests",)),
    "mistral": _vendor(
        "MISTRAL",
        "https://api.mistral.ai/v1",
        json_mode=True,
        renamed={"seed": "random_seed"},
        short_call_ids=True,
    ),
    "vllm": _server(
        "VLLM",
        8000,
        concurrency=64,
        tool_flags="--enable-auto-tool-choice and --tool-call-parser",
        context_flag="--max-model-len",
        metrics=("vllm:num_requests_running", "vllm:num_requests_waiting"),
    ),
    "sglang": _server(
        "SGLANG",
        30000,
        concurrency=64,
        tool_flags="--tool-call-parser",
        context_flag="--context-length",
        metrics=("sglang:num_running_reqs", "sglang:num_queue_reqs"),
    ),
    "llamacpp": _server(
        "LLAMACPP",
        8080,
        concurrency=4,
        tool_flags="--jinja",
        context_flag="--ctx-size",
        metrics=("llamacpp:requests_processing", "llamacpp:requests_deferred"),
        port_hint=" (newer builds of llama.cpp listen on 9931: start it with --port 8080)",
    ),
    "ollama": _server(
        "OLLAMA",
        11434,
        concurrency=4,
        ignored=("tool_choice", "parallel_tool_calls"),
        parses_tools=True,
        context_flag="OLLAMA_CONTEXT_LENGTH",
    ),
    "mock": _server("MOCK", 8400, simulated=True),
}
PLAIN = Preset()
"""Any other OpenAI-compatible server has this preset."""
_VENDOR_KEYS = {variable for preset in PRESETS.values() for variable in preset.key_envs}
_ENDPOINT_FIELDS = {each.name for each in fields(Endpoint)}
VARIABLE = re.compile(r"\$\{([^}]*)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie|password", re.IGNORECASE)
_ROUTE = re.compile("(?<!/)/(chat/completions|responses|messages)$")


class _Headers(dict[str, str]):
    """Headers that remember what variables put into them."""

    filled: tuple[str, ...] = ()


def preset_of(endpoint: Endpoint) -> Preset:
    return PRESETS.get(endpoint.preset, PLAIN)


def vendor_of(endpoint: Endpoint) -> Preset:
    """The preset of whoever answers: a vendor's URL may be reached through another preset."""
    return _owner_of(endpoint.urls[0]) or preset_of(endpoint)


@cache
def _owner_of(url: str) -> Preset | None:
    return next((preset for preset in PRESETS.values() if _is_vendors(preset, url)), None)


def url_remedy(endpoint: Endpoint) -> str:
    """What to try when nothing has ever answered at the endpoint."""
    hints = (preset.port_hint for preset in PRESETS.values() if endpoint.urls == (preset.url,))
    return f"check its base URL, and that the server runs{''.join(hints)}"


def endpoint_for(name: str, settings: Mapping[str, Any], environ: Mapping[str, str]) -> Endpoint:
    """The endpoint that `name/model` means, given its table in the sweep file, if any."""
    kind = _kind(name, settings)
    preset = PRESETS.get(kind) or Preset(url_envs=(f"{_prefix(name)}_BASE_URL",))
    region = _place(name, "region", preset.region_envs, settings, environ) or preset.default_region
    project = _place(name, "project", preset.project_envs, settings, environ)
    usual = _usual_urls(preset, environ, region)
    urls = usual
    if given := settings.get("base_url"):
        urls = _base_urls(preset, given, f"The base_url of endpoint {name!r}")
    if not urls and preset.region_envs:
        raise _lacks(name, "region", preset.region_envs)
    if not urls:
        raise UsageError(
            f"Endpoint {name!r} has no URL: set {preset.url_envs[0]}, "
            f"or base_url under [endpoints.{name}]."
        )
    hosted = all(_is_vendors(preset, url) for url in urls)
    # A preset may be borrowed for its dialect alone, which must not hand over the vendor's key.
    owns_key = kind != GENERIC and (
        hosted or provider_name(name) == kind or set(urls) <= set(usual)
    )
    key_env, key = _key(name, settings.get("key_env"), preset if owns_key else None, environ)
    headers = settings.get("headers") or {}
    login = preset.login if owns_key and not key else None
    if key_env in preset.key_envs:
        account = {h: f"${{{v}}}" for h, v in preset.account_headers.items() if environ.get(v)}
        headers = account | dict(headers)
    chosen: dict[str, Any] = {
        "quota": preset.quota if hosted else "shared",
        "concurrency": preset.concurrency and preset.concurrency * len(urls),
        "concurrency_given": bool(settings.get("concurrency")),
    }
    chosen |= {k: v for k, v in settings.items() if k in _ENDPOINT_FIELDS and v is not None}
    chosen |= {"name": name, "preset": kind, "urls": urls, "hosted": hosted}
    chosen |= {"key_env": key_env, "key": key, "headers": _headers(name, headers, environ)}
    tier = _tier(name, preset, settings.get("tier"))
    chosen["tier"] = tier
    if tier and preset.tiers[tier].timeout:
        chosen.setdefault("timeout", preset.tiers[tier].timeout)
    if proxy := chosen.get("proxy"):
        chosen["proxy"] = _checked_url(proxy, f"The proxy of endpoint {name!r}")
    chosen |= {"login": login, "region": region, "project": project}
    endpoint = Endpoint(**chosen)
    _check_cloud(endpoint, preset)
    return endpoint


def _place(
    name: str,
    what: str,
    variables: tuple[str, ...],
    settings: Mapping[str, Any],
    environ: Mapping[str, str],
) -> str | None:
    """A cloud's region or project. Each becomes a part of the URL."""
    if settings.get(what) and not variables:
        raise UsageError(f"Endpoint {name!r} has no use for a {what}: remove it.")
    given = {f"The {what} of endpoint {name!r}": settings.get(what)}
    for source, written in (given | {each: environ.get(each) for each in variables}).items():
        if value := (written or "").strip().lower():
            if not re.fullmatch(_REGION if what == "region" else "[a-z0-9][a-z0-9.:-]*", value):
                raise UsageError(
                    f"{source} is not a {what}'s id: write it with letters, digits and hyphens."
                )
            return value
    return None


def _lacks(name: str, what: str, variables: tuple[str, ...]) -> UsageError:
    return UsageError(
        f"Endpoint {name!r} has no {what}: set {variables[0]}, or {what} under [endpoints.{name}]."
    )


def _check_cloud(endpoint: Endpoint, preset: Preset) -> None:
    name = endpoint.name
    if endpoint.scope and (preset.login != "azure"):
        raise UsageError(f"Endpoint {name!r} has no use for a scope: remove it.")
    if endpoint.login:
        check_login(endpoint)
        if preset.region_envs and not endpoint.region:
            raise _lacks(name, "region", preset.region_envs)
    if preset.project_envs and not endpoint.project and "/projects/" not in endpoint.urls[0]:
        raise _lacks(name, "project", preset.project_envs)


def secrets(endpoint: Endpoint) -> list[str]:
    """What must reach no file or log, longest first, so that no part outlives its whole."""
    found = [endpoint.key, *getattr(endpoint.headers, "filled", ())]
    for header, value in endpoint.headers.items():
        if _SECRET_HEADER.search(header):
            found += [value, value.rpartition(" ")[2]]
    for url in (*endpoint.urls, endpoint.proxy or ""):
        parts = urlsplit(url)
        if password := parts.password or parts.username:
            found += [password, unquote(password)]
    return sorted({secret for secret in found if secret}, key=lambda text: (-len(text), text))


def _tier(name: str, preset: Preset, given: str | None) -> str | None:
    if given in (None, STANDARD):
        return None
    known = [STANDARD, *(tier for each in PRESETS.values() for tier in each.tiers)]
    if (tier := choose("tier", given or "", dict.fromkeys(known))) not in preset.tiers:
        raise UsageError(
            f"Endpoint {name!r} has no {tier} tier, only {', '.join([STANDARD, *preset.tiers])}. "
            "--tier is for every model: to choose for one, set tier in its own table or its "
            "endpoint's."
        )
    return tier


def _prefix(name: str) -> str:
    return re.sub("[^A-Z0-9]", "_", name.upper())


def _kind(name: str, settings: Mapping[str, Any]) -> str:
    if "preset" in settings:
        return choose("preset", provider_name(settings["preset"]), [*PRESETS, GENERIC])
    if provider_name(name) in PRESETS:
        return provider_name(name)
    if settings:
        return GENERIC
    raise UsageError(
        f"Unknown provider {name!r}: {suggest(name, PRESETS)}; "
        "any other server needs a base_url under [endpoints.NAME] in a sweep file."
    )


def _usual_urls(preset: Preset, environ: Mapping[str, str], region: str | None) -> tuple[str, ...]:
    for variable in preset.url_envs:
        if value := environ.get(variable, "").strip():
            return _base_urls(preset, value, variable)
    if preset.regional_url and region:
        return (preset.regional_url(region),)
    return (preset.url,) if preset.url else ()


def _base_urls(preset: Preset, given: str | list[str], source: str) -> tuple[str, ...]:
    listed = given.split(",") if isinstance(given, str) else given
    return tuple(dict.fromkeys(_base_url(preset, url, source) for url in listed if url.strip()))


def _base_url(preset: Preset, given: str, source: str) -> str:
    url = _ROUTE.sub("", _checked_url(given, source))
    path = urlsplit(url).path
    if preset.base_path.startswith(f"{path}/"):
        return url.removesuffix(path) + preset.base_path
    # Anthropic's base URLs stop short of the version.
    return url.removesuffix("/v1") if preset.api == "anthropic" else url


def _checked_url(given: str, source: str) -> str:
    url = given.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        sound = parts.scheme in ("http", "https") and host and parts.port != 0
    except ValueError:
        sound = False
    # The URL is not quoted: it may hold a password, or be a key pasted into the wrong place.
    if not sound or not url.isprintable() or re.search(r"[ ?#\\]", url):
        raise UsageError(
            f"{source} is not a usable URL: write it as http(s)://host[:port][/path], "
            "with no spaces or query."
        )
    return url


def _is_vendors(preset: Preset, url: str) -> bool:
    return any(re.search(rf"\.{host}\Z", f".{urlsplit(url).hostname}") for host in preset.hosts)


def _key(
    name: str, named: str | None, owner: Preset | None, environ: Mapping[str, str]
) -> tuple[str | None, str | None]:
    """The key's variable and its value. Without an `owner`, the variable is the endpoint's own."""
    if named:
        variables = [named.strip()]
    elif owner:
        variables = list(owner.key_envs)
    else:
        variables = list({f"{_prefix(name)}_API_KEY"} - _VENDOR_KEYS)
    for variable in variables:
        if key := environ.get(variable, "").strip():
            if not re.fullmatch("[!-~]+", key):
                raise UsageError(
                    f"{variable} holds a space, a line break or another character that no key "
                    "has: set it to the key alone."
                )
            return variable, key
    if named and not re.fullmatch("[A-Z_][A-Z0-9_]*", variables[0]):
        raise UsageError(
            f"The key_env of endpoint {name!r} names no variable that is set: "
            "give the variable's name, not the key itself."
        )
    if named or (owner and owner.hosts and not owner.login):
        raise UsageError(
            f"Endpoint {name!r} needs a key: set {variables[0]} in the environment or in .env."
        )
    return next(iter(variables), None), None


def _headers(name: str, given: Mapping[str, str], environ: Mapping[str, str]) -> _Headers:
    headers = _Headers()
    for written, template in given.items():
        header = written.strip()
        if not _HEADER_NAME.fullmatch(header):
            raise UsageError(
                f"A header name of endpoint {name!r} is not valid: use letters, digits and hyphens."
            )
        where = f"Header {header} of endpoint {name!r}"
        for variable in VARIABLE.findall(template):
            if not environ.get(variable, "").strip():
                raise UsageError(f"{where} uses ${{{variable}}}, which is not set: set it.")
            headers.filled += (environ[variable].strip(),)
        headers[header] = VARIABLE.sub(lambda found: environ[found[1]].strip(), template).strip()
        if not headers[header].isprintable():
            raise UsageError(f"{where} holds a line break or a control character: remove it.")
    return headers
