"""τ-airline: flights to search, and reservations to book, change or cancel."""

from tausweep import Domain
from tausweep_domains.common.flights import DISGUISE
from tausweep_domains.tau1.airline import reads, writes
from tausweep_domains.tau1.edition import published_domain


def domain() -> Domain:
    return published_domain("airline", (*reads.TOOLS, *writes.TOOLS), DISGUISE)
