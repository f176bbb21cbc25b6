"""The base URL: an agent's own requests go to the setup's endpoint, through the call log."""

from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from aiohttp import web
from xxhash import xxh3_64_hexdigest

from tausweep.episode.outcomes import Stop
from tausweep.errors import (
    AgentFailure,
    CapReached,
    ContextOverflow,
    Halted,
    TausweepError,
    UsageError,
)
from tausweep.models.bodies import Body, parse_body
from tausweep.models.model import Model
from tausweep.models.providers.endpoint import Api
from tausweep.models.providers.presets import preset_of
from tausweep.models.streams import to_events
from tausweep.text import json_bytes

if TYPE_CHECKING:
    from tausweep.bridge.access import Access

_APIS: dict[str, Api] = {
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
    "/v1/messages": "anthropic",
    "/v1/v1/messages": "anthropic",  # Anthropic's clients add the version themselves.
}
_PASSED_ON = ("anthropic-beta", "anthropic-version")
_MOST_MODELS = 64
_models: WeakKeyDictionary[Model, dict[tuple[object, ...], Model]] = WeakKeyDictionary()


def error(status: int, message: str, code: str | None = None) -> web.Response:
    """Both vendors' clients read this form. The header tells them that retrying is done here."""
    detail = {"type": "invalid_request_error", "code": code, "message": message}
    return web.json_response(
        {"type": "error", "error": detail}, status=status, headers={"x-should-retry": "false"}
    )


async def respond(access: "Access", request: web.Request, raw: bytes) -> web.Response:
    api, raw = _APIS.get(request.path), raw.strip()
    if api is None or request.method != "POST":
        return error(404, "Only POST is served, to /chat/completions, /responses and /messages.")
    try:
        asked = parse_body(raw)
    except TausweepError:
        asked = {}
    name = asked.get("model")
    if not (name and isinstance(name, str) and name.isprintable()):
        return error(400, "Send a JSON object that names a model.")
    options = asked.get("stream_options")
    usage = isinstance(options, dict) and bool(options.get("include_usage"))
    streamed = asked.get("stream")
    if "stream" in asked:  # The endpoint's own setting decides that.
        raw = json_bytes({k: v for k, v in asked.items() if k not in ("stream", "stream_options")})
    several = asked.get("n") not in (None, 1) or asked.get("background")
    del asked
    body = Body(lambda: raw)
    body.digest = xxh3_64_hexdigest(access.without_addresses(raw))
    access.own.refusal = None
    try:
        if several:
            raise UsageError("The agent's request sets n or background: remove it.")
        headers = {each: request.headers[each] for each in _PASSED_ON if each in request.headers}
        model = _model(access.calls.model("agent"), api, name, headers)
        resent = request.headers.get("x-stainless-retry-count", "0") != "0"
        reply = await access.relay(model, body, resent=resent)
    except UsageError as failure:
        access.calls.failure = failure  # It is not the model's, even if the agent catches it.
        return error(400, str(failure))
    except Halted as halted:
        return error(400, f"The run is stopping: {halted}")
    except TausweepError as failure:
        capped = isinstance(failure, CapReached)
        access.own.refusal = AgentFailure(Stop.EMPTY_REPLY) if capped else failure
        code = "context_length_exceeded" if isinstance(failure, ContextOverflow) else None
        return error(400, str(failure), code)
    if streamed:
        events = b"".join(to_events(api, parse_body(reply), usage=usage))
        return web.Response(body=events, content_type="text/event-stream")
    return web.Response(body=reply, content_type="application/json")


def _model(given: Model, api: Api, name: str, headers: dict[str, str]) -> Model:
    """Return the model that the request names, at the endpoint of the one given."""
    known, key = _models.setdefault(given, {}), (api, name, *headers.items())
    if key not in known:
        if len(known) >= _MOST_MODELS:
            known.clear()
        endpoint = given.endpoint
        if api == "anthropic" and preset_of(endpoint).project_envs:
            raise UsageError("Vertex takes no Anthropic request as written: use view.model.")
        if endpoint.anthropic_version:
            headers.pop("anthropic-version", None)
        if headers:
            endpoint = replace(endpoint, headers={**headers, **endpoint.headers})
        request = replace(given.request, model=name, api=api, params={}, defaults={}, extra={})
        model = Model(given.client, endpoint, request)
        if model.name == given.name:
            model.rejections = given.rejections
        known[key] = model
    return known[key]
