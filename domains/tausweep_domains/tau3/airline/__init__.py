"""τ³-airline: flights to search, and reservations to book, change or cancel."""

from tausweep import Domain
from tausweep_domains.common.flights import DISGUISE
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.airline import reads, writes
from tausweep_domains.tau3.edition import published_domain, read_json
from tausweep_domains.tau3.toolkit import Toolkit


def domain() -> Domain:
    tools = Toolkit("AirlineTools")
    tools.add(*reads.TOOLS, *writes.TOOLS)
    return published_domain("airline", tools, _tables, disguise=DISGUISE)


def _tables() -> Json:
    """The file's records, with their fields in the order in which models see them."""
    tables: Json = read_json("airline/db.json.gz")
    tables["flights"] = {n: {"flight_number": n} | f for n, f in tables["flights"].items()}
    for reservation in tables["reservations"].values():
        reservation["flights"] = [{"flight_number": None} | f for f in reservation["flights"]]
        reservation["status"] = None
    return tables
