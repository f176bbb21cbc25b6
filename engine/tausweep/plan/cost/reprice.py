"""`--prices FILE`: stored runs, read as if they had been billed at other prices."""

from collections.abc import Iterable
from pathlib import Path

from tausweep.analysis.tables.repriced import RepricedRun, models_of
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.store.reader import Run, load_run
from tausweep.store.record import PriceList


def load_runs(locations: Iterable[str], file: Path | None) -> list[Run]:
    runs = [load_run(location) for location in locations]
    if file is None:
        return runs
    # The settings and the models are slow to import, and a plain report needs neither.
    from tausweep.config.sweep_file import read_sweep

    tables = read_sweep(file).get("endpoints", {})
    models = dict.fromkeys(model for run in runs for model in models_of(run))
    prices = {model: found for model in models if (found := _price(model, tables))}
    if not prices:
        endpoint, _, name = next(iter(models), "NAME/MODEL").partition("/")
        raise UsageError(
            f"{file} prices none of the models here ({', '.join(models) or 'there are none'}): "
            f'give input and output under, say, [endpoints.{endpoint}.prices."{name}"].'
        )
    return [RepricedRun(run, prices, str(file)) for run in runs]


def _price(model: str, tables: Json) -> PriceList | None:
    from tausweep.models.prices import price_for
    from tausweep.models.providers.endpoint import Endpoint, RequestOptions
    from tausweep.plan.cost.rates import price_list

    name, _, asked = model.partition("/")
    given = tables.get(name, {}).get("prices") or {}
    prices = {key.removeprefix(f"{name}/"): rates for key, rates in given.items()}
    endpoint = Endpoint(name=name, preset="", urls=(), prices=prices)
    price = price_for(endpoint, RequestOptions(model=asked))
    return price_list(price) if price else None
