"""τ-retail: orders to cancel, change, return or exchange."""

from tausweep import Domain
from tausweep_domains.common.orders import DISGUISE
from tausweep_domains.tau1.edition import published_domain
from tausweep_domains.tau1.retail import reads, writes


def domain() -> Domain:
    return published_domain("retail", (*reads.TOOLS, *writes.TOOLS), DISGUISE)
