"""A file per wire format, and the choice among them."""

from tausweep.errors import UsageError
from tausweep.models.providers.endpoint import Endpoint, RequestOptions
from tausweep.models.providers.families import check, needs_responses, without_ignored
from tausweep.models.providers.presets import preset_of
from tausweep.models.wires.anthropic import AnthropicWire
from tausweep.models.wires.chat import ChatWire
from tausweep.models.wires.converse import ConverseWire
from tausweep.models.wires.responses import ResponsesWire
from tausweep.models.wires.vertex import vertex_wire
from tausweep.models.wires.writing import Wire

_WIRES = {wire.api: wire for wire in (ChatWire, ResponsesWire, AnthropicWire, ConverseWire)}


def wire_for(endpoint: Endpoint, request: RequestOptions) -> Wire:
    """How one role speaks to one endpoint. Settings that cannot work raise `UsageError`."""
    check(request)
    if preset_of(endpoint).project_envs:
        return vertex_wire(endpoint, without_ignored(endpoint, request))
    if request.embeds and (endpoint.api or preset_of(endpoint).api) == "converse":
        raise UsageError(
            f"Endpoint {endpoint.name!r} has no embeddings API for {request.model!r}: "
            "use another provider."
        )
    if request.embeds:
        from tausweep.models.wires.embeddings import EmbeddingsWire  # it loads NumPy

        return EmbeddingsWire(endpoint, request)
    request = without_ignored(endpoint, request)
    usual = "responses" if needs_responses(endpoint, request) else preset_of(endpoint).api
    return _WIRES[request.api or endpoint.api or usual](endpoint, request)
