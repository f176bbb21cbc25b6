"""The providers known by name, and how settings and the environment make one an endpoint."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from tausweep.errors import UsageError
from tausweep.models.providers.endpoint import Api, Endpoint
from tausweep.text import choose, suggest

GENERIC = "generic"


@dataclass(frozen=True)
class Preset:
    """A provider's defaults."""

    url: str | None = None
    key_envs: tuple[str, ...] = ()
    url_envs: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    """The vendor's own domains. A preset with none is served by the user, and needs no key."""
    priced_as: str | None = None
    """The vendor's id in genai-prices."""
    api: Api = "chat"
    quota: Literal["shared", "per-model"] = "shared"
    concurrency: int | None = None
    tool_flags: str | None = None
    """What the server must be started with to parse tool calls."""


def _vendor(prefix: str, url: str, **differences: Any) -> Preset:
    usual: dict[str, Any] = {
        "key_envs": (f"{prefix}_API_KEY",),
        "url_envs": (f"{prefix}_BASE_URL",),
        "hosts": (urlsplit(url).hostname,),
        "priced_as": prefix.lower(),
        "quota": "per-model",
    }
    return Preset(url, **usual | differences)


def _server(prefix: str, port: int, concurrency: int | None, flags: str | None = None) -> Preset:
    url, keys, urls = f"http://127.0.0.1:{port}/v1", f"{prefix}_API_KEY", f"{prefix}_BASE_URL"
    return Preset(url, (keys,), (urls,), concurrency=concurrency, tool_flags=flags)


PRESETS: Mapping[str, Preset] = {
    "openai": _vendor(
        "OPENAI",
        "https://api.openai.com/v1",
        url_envs=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    ),
    "anthropic": _vendor(
        "ANTHROPIC",
        "https://api.anthropic.com",
        key_envs=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        api="anthropic",
    ),
    "azure": Preset(
        key_envs=("AZURE_OPENAI_API_KEY",),
        url_envs=("AZURE_OPENAI_ENDPOINT", "AZURE_BASE_URL"),
        hosts=("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
        priced_as="azure",
        quota="per-model",
    ),
    "gemini": _vendor(
        "GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai", priced_as="google"
    ),
    "openrouter": _vendor("OPENROUTER", "https://openrouter.ai/api/v1", quota="shared"),
    "deepseek": _vendor("DEEPSEEK", "https://api.deepseek.com", quota="shared"),
    "together": _vendor(
        "TOGETHER", "https://api.together.xyz/v1", hosts=("api.together.xyz", "api.together.ai")
    ),
    "groq": _vendor("GROQ", "https://api.groq.com/openai/v1"),
    "mistral": _vendor("MISTRAL", "https://api.mistral.ai/v1"),
    "vllm": _server("VLLM", 8000, 64, "--enable-auto-tool-choice and --tool-call-parser"),
    "sglang": _server("SGLANG", 30000, 64, "--tool-call-parser"),
    "llamacpp": _server("LLAMACPP", 8080, 4, "--jinja"),
    "ollama": _server("OLLAMA", 11434, 4),
    "mock": _server("MOCK", 8400, None),
}
_SPELLINGS = {"llama.cpp": "llamacpp"}
_VENDOR_KEYS = {variable for preset in PRESETS.values() for variable in preset.key_envs}
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_AS_GIVEN = (
    *("api", "cache", "tool_names", "anthropic_version", "ca_file", "rpm", "tpm", "quota"),
    *("concurrency", "timeout", "attempts", "patience", "prices"),
)
_VARIABLE = re.compile(r"\$\{([^}]*)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie|password", re.IGNORECASE)
_ROUTE = re.compile("(?<!/)/(chat/completions|responses|messages)$")


class _Headers(dict[str, str]):
    """Headers that remember what variables put into them."""

    filled: tuple[str, ...] = ()


def preset_of(endpoint: Endpoint) -> Preset:
    """The endpoint's preset. Any other OpenAI-compatible server has an empty one."""
    return PRESETS.get(endpoint.preset) or Preset()


def url_remedy(endpoint: Endpoint) -> str:
    """What to try when nothing has ever answered at the endpoint."""
    remedy = "check its base URL, and that the server runs"
    if endpoint.urls == (PRESETS["llamacpp"].url,):
        remedy += " (newer builds of llama.cpp listen on 9931: start it with --port 8080)"
    return remedy


def endpoint_for(name: str, settings: Mapping[str, Any], environ: Mapping[str, str]) -> Endpoint:
    """The endpoint that `name/model` means, given its table in the sweep file, if any."""
    kind = _kind(name, settings)
    preset = PRESETS.get(kind) or Preset(url_envs=(f"{_prefix(name)}_BASE_URL",))
    usual = _usual_urls(kind, preset, environ)
    urls = usual
    if given := settings.get("base_url"):
        urls = _base_urls(kind, given, f"The base_url of endpoint {name!r}")
    if not urls:
        raise UsageError(
            f"Endpoint {name!r} has no URL: set {preset.url_envs[0]}, "
            f"or base_url under [endpoints.{name}]."
        )
    hosted = all(_is_vendors(preset, url) for url in urls)
    # A preset may be borrowed for its dialect alone, which must not hand over the vendor's key.
    owns_key = kind != GENERIC and (hosted or _canonical(name) == kind or set(urls) <= set(usual))
    key_env, key = _key(name, settings.get("key_env"), preset if owns_key else None, environ)
    headers = settings.get("headers") or {}
    if kind == "openai" and key_env in preset.key_envs:
        account = {h: f"${{{v}}}" for h, v in _ACCOUNT_HEADERS.items() if environ.get(v)}
        headers = account | dict(headers)
    chosen: dict[str, Any] = {
        "quota": preset.quota if hosted else "shared",
        "concurrency": preset.concurrency and preset.concurrency * len(urls),
    }
    chosen |= {field: settings[field] for field in _AS_GIVEN if settings.get(field) is not None}
    return Endpoint(
        name=name,
        preset=kind,
        urls=urls,
        hosted=hosted,
        key_env=key_env,
        key=key,
        headers=_headers(name, headers, environ),
        proxy=_proxy(name, settings.get("proxy")),
        **chosen,
    )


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


def _canonical(name: str) -> str:
    folded = name.strip().lower()
    return _SPELLINGS.get(folded, folded)


def _prefix(name: str) -> str:
    return re.sub("[^A-Z0-9]", "_", name.upper())


def _kind(name: str, settings: Mapping[str, Any]) -> str:
    if "preset" in settings:
        return choose("preset", _canonical(settings["preset"]), [*PRESETS, GENERIC])
    if _canonical(name) in PRESETS:
        return _canonical(name)
    if settings:
        return GENERIC
    raise UsageError(
        f"Unknown provider {name!r}: {suggest(name, PRESETS)}; "
        "any other server needs a base_url under [endpoints.NAME] in a sweep file."
    )


def _usual_urls(kind: str, preset: Preset, environ: Mapping[str, str]) -> tuple[str, ...]:
    for variable in preset.url_envs:
        if value := environ.get(variable, "").strip():
            return _base_urls(kind, value, variable)
    return (preset.url,) if preset.url else ()


def _base_urls(kind: str, given: str | list[str], source: str) -> tuple[str, ...]:
    listed = given.split(",") if isinstance(given, str) else given
    return tuple(dict.fromkeys(_base_url(kind, url, source) for url in listed if url.strip()))


def _base_url(kind: str, given: str, source: str) -> str:
    url = _ROUTE.sub("", _checked_url(given, source))
    path = urlsplit(url).path
    if kind == "azure" and path in ("", "/openai"):
        return url.removesuffix(path) + "/openai/v1"
    if kind == "anthropic":
        return url.removesuffix("/v1")
    if kind in PRESETS and not PRESETS[kind].hosts and not path:
        return url + "/v1"
    return url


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


def _proxy(name: str, given: str | None) -> str | None:
    return _checked_url(given, f"The proxy of endpoint {name!r}") if given else None


def _is_vendors(preset: Preset, url: str) -> bool:
    return f".{urlsplit(url).hostname}".endswith(tuple(f".{host}" for host in preset.hosts))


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
    if named or (owner and owner.hosts):
        raise UsageError(
            f"Endpoint {name!r} needs a key: set {variables[0]} in the environment or in .env."
        )
    return next(iter(variables), None), None


def _headers(name: str, given: Mapping[str, str], environ: Mapping[str, str]) -> _Headers:
    headers = _Headers()
    for spelled, template in given.items():
        header = spelled.strip()
        if not _HEADER_NAME.fullmatch(header):
            raise UsageError(
                f"A header name of endpoint {name!r} is not valid: use letters, digits and hyphens."
            )
        where = f"Header {header} of endpoint {name!r}"
        for variable in _VARIABLE.findall(template):
            if not environ.get(variable, "").strip():
                raise UsageError(f"{where} uses ${{{variable}}}, which is not set: set it.")
            headers.filled += (environ[variable].strip(),)
        headers[header] = _VARIABLE.sub(lambda found: environ[found[1]].strip(), template).strip()
        if not headers[header].isprintable():
            raise UsageError(f"{where} holds a line break or a control character: remove it.")
    return headers
