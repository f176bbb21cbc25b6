"""τ³-banking: the policy is spread over a knowledge base, which also names most of the tools."""

from tausweep import Domain
from tausweep_domains.tau3.banking.assembly import banking
from tausweep_domains.tau3.banking.retrieval import with_retrieval


def domain() -> Domain:
    return with_retrieval(banking())
