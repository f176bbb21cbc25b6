"""This module turns `provider/name` and its settings into a model that can be asked."""

import os
from collections.abc import Mapping
from typing import Any

from tausweep.config.settings import EndpointSettings, ModelSettings, Settings
from tausweep.errors import UsageError
from tausweep.models.client import Client
from tausweep.models.model import PARAMS, Model
from tausweep.models.providers.configure import VARIABLE, endpoint_for
from tausweep.models.providers.endpoint import Endpoint, RequestOptions, provider_name
from tausweep.models.providers.presets import GENERIC, PRESETS
from tausweep.text import choose, suggest
from tausweep.world.rules import Rules


class Providers:
    """A sweep's endpoints, on one client. With `keyless`, nothing will be sent."""

    def __init__(self, settings: Settings, *, keyless: bool = False) -> None:
        self.settings, self.keyless = settings, keyless
        self.client = Client()
        self._endpoints: dict[tuple[str, str | None], Endpoint] = {}
        self._models: dict[str, Model] = {}

    def model(self, chosen: ModelSettings, defaults: Mapping[str, Any], rules: Rules) -> Model:
        provider, slash, name = (chosen.model or "").partition("/")
        if not (provider.strip() and slash and name.strip()):
            raise UsageError(
                f"The model {chosen.model!r} is not of the form provider/name: write it as, for "
                f"example, 'openai/{(chosen.model or '').strip('/') or 'gpt-4o'}'."
            )
        given = chosen.model_dump(include=set(PARAMS), exclude_none=True)
        request = RequestOptions(
            model=name.strip(),
            params={key: None if value == "default" else value for key, value in given.items()},
            defaults={
                **defaults,
                **({"tool_choice": rules.tool_choice} if rules.tool_choice else {}),
            },
            extra=chosen.extra,
            api=chosen.api,
            tool_names=rules.name_tool_results,
        )
        endpoint = self._endpoint(provider.strip(), chosen.tier)
        key = repr((endpoint.name, endpoint.tier, request))
        if key not in self._models:
            self._models[key] = Model(self.client, endpoint, request)
        return self._models[key]

    def check_price(self, model: Model, remedy: str = "set no budget") -> None:
        if self.settings.budget and not model.priced:
            raise UsageError(
                f"--budget cannot be enforced, as the price of {model.name} is unknown: {remedy}."
            )

    def check_tables(self) -> None:
        """Refuse a table that nothing uses and that describes no server: it is misspelt."""
        for name, table in self.settings.endpoints.items():
            if not (name in dict(self._endpoints.keys()) or table.base_url or table.preset):
                choose("provider in [endpoints]", name, PRESETS)

    def _endpoint(self, provider: str, tier: str | None) -> Endpoint:
        known = {**self.settings.endpoints, **PRESETS}
        if (name := provider_name(provider)) not in known:
            raise UsageError(
                f"Unknown provider {name!r}: {suggest(name, known)}. Any OpenAI-compatible "
                f"provider can be added to a sweep file, as [endpoints.{name}] with a base_url."
            )
        if (name, tier) not in self._endpoints:
            table = self.settings.endpoints.get(name, EndpointSettings())
            shared = self.settings.model_dump(
                include={"rpm", "tpm", "tier", "stream", "timeout"}, exclude_none=True
            )
            own: dict[str, Any] = {"preset": name if name in PRESETS else GENERIC}
            own |= table.model_dump(exclude_none=True) | ({"tier": tier} if tier else {})
            if self.settings.price_per_hour is not None and self._serves_agent(name):
                own["price_per_hour"] = self.settings.price_per_hour
            prices = own.pop("prices", {}).items()
            own["prices"] = {model.removeprefix(f"{name}/"): rates for model, rates in prices}
            self._endpoints[name, tier] = endpoint_for(name, shared | own, self._environ(table))
        return self._endpoints[name, tier]

    def _serves_agent(self, name: str) -> bool:
        models = (agent.model or "" for agent in self.settings.agents)
        return any(provider_name(model.partition("/")[0]) == name for model in models)

    def _environ(self, table: EndpointSettings) -> Mapping[str, str]:
        if not self.keyless:
            return os.environ
        variables = [table.key_env, *(v for preset in PRESETS.values() for v in preset.key_envs)]
        variables += VARIABLE.findall(" ".join((table.headers or {}).values()))
        # The last of each, so that any that is set comes first.
        places = [v for p in PRESETS.values() for v in (*p.region_envs[-1:], *p.project_envs[-1:])]
        variables += [variable for variable in places if not os.environ.get(variable)]
        return {**os.environ, **{variable: "unused" for variable in variables if variable}}
