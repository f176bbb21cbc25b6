"""A preset, a table of settings and the environment together make an endpoint."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any
from urllib.parse import urlsplit

from tausweep.errors import UsageError
from tausweep.models.providers.auth import check_login
from tausweep.models.providers.endpoint import Endpoint, provider_name
from tausweep.models.providers.preset import Preset
from tausweep.models.providers.presets import GENERIC, PRESETS, REGION
from tausweep.models.providers.tiers import STANDARD
from tausweep.text import choose, suggest

_VENDOR_KEYS = {variable for preset in PRESETS.values() for variable in preset.key_envs}
_ENDPOINT_FIELDS = {each.name for each in fields(Endpoint)}
VARIABLE = re.compile(r"\$\{([^}]*)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_ROUTE = re.compile("(?<!/)/(chat/completions|responses|messages)$")


class _Headers(dict[str, str]):
    """Headers that remember what variables put into them."""

    filled: tuple[str, ...] = ()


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
    hosted = all(preset.owns(url) for url in urls)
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
            if not re.fullmatch(REGION if what == "region" else "[a-z0-9][a-z0-9.:-]*", value):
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
