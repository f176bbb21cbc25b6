"""This module turns `--retrieval` into each domain's variants, and their tools' models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tausweep.config.settings import ModelSettings, RetrievalSettings
from tausweep.errors import UsageError
from tausweep.messages import Role
from tausweep.models.model import Model
from tausweep.plan.manifest import Selection
from tausweep.plan.providers import Providers
from tausweep.world.domain import Domain
from tausweep.world.rules import Rules

_DEFAULT = "default"


def variants(
    selections: Sequence[Selection], wanted: Sequence[RetrievalSettings]
) -> Iterator[tuple[Selection, RetrievalSettings]]:
    """A domain that has no retrieval configurations comes once, as it is."""
    plain = RetrievalSettings(name=_DEFAULT)
    if any(each != plain for each in wanted) and not any(s.domain.retrieval for s in selections):
        names = " or ".join(selection.domain.name for selection in selections)
        raise UsageError(f"There is no retrieval configuration for {names}: leave out --retrieval.")
    for selection in selections:
        own = selection.domain.retrieval
        for entry in wanted if own else [plain]:
            name = None if entry.name.lower() == _DEFAULT else entry.name
            if own and (name or entry.model_extra):
                varied = selection.domain.with_retrieval(
                    name or own.name, **entry.model_extra or {}
                )
                yield replace(selection, domain=varied), entry
            else:
                yield selection, entry


def prepare(domain: Domain, entry: RetrievalSettings, providers: Providers) -> dict[Role, Model]:
    """Refuse what cannot run here, and give the embedder and reranker that the tools use."""
    models: dict[Role, Model] = {}
    if domain.retrieval is None:
        return models
    if domain.retrieval.check:
        domain.retrieval.check()
    chosen: dict[Role, ModelSettings | None]
    chosen = {"embedder": entry.embedder, "reranker": entry.reranker}
    for role, given in chosen.items():
        if default := domain.retrieval.models.get(role):
            fields = given.model_dump(exclude_unset=True) if given else {}
            # The default's parameters may not suit another model.
            usual = {"api": "chat", **({} if "model" in fields else default)}
            table = ModelSettings.model_validate(usual | fields)
            try:
                model = providers.model(table, {}, Rules())
            except UsageError as error:
                raise UsageError(
                    f"{str(error).rstrip('.')}. The {role} of {domain.retrieval.name} is "
                    f"{table.model}: a sweep file can name another, or give another --retrieval."
                ) from None
            request = replace(model.request, embeds=role == "embedder")
            models[role] = Model(model.client, model.endpoint, request)
    return models
