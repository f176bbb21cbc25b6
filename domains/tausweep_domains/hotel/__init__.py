"""`hotel`: the reservations desk of a made-up hotel group. It needs no download."""

from importlib.resources import files

from tausweep import Disguise, Domain
from tausweep_domains.hotel.data import build_tables
from tausweep_domains.hotel.tasks import fixed_tasks, fresh_tasks
from tausweep_domains.hotel.tools import TOOLS


def domain() -> Domain:
    hotel: Domain = Domain(
        name="hotel",
        policy=(files(__name__) / "policy.md").read_text(encoding="utf-8"),
        tools=TOOLS,
        data=build_tables,
        tasks={"test": lambda: fixed_tasks(hotel)},
        generate=lambda count, seed, writes: fresh_tasks(hotel, count, seed, writes),
        disguise=Disguise(
            ids=("guests", "reservations", "payment_methods", "last_four"),
            names=("guests.name",),
            emails=("email",),
            phones=("phone",),
        ),
    )
    return hotel
