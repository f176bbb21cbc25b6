"""τ³-banking: the policy is spread over a knowledge base, which also names most of the tools."""

from tausweep import Domain
from tausweep_domains.tau3.banking.assembly import banking
from tausweep_domains.tau3.banking.source import read_text


def domain() -> Domain:
    return banking(read_text("prompts/no_knowledge.md"))
