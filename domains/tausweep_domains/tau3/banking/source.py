"""Where banking's data comes from. Only those who run banking download it."""

from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from typing import Any

import orjson

from tausweep import DataSource
from tausweep_domains.tau3.source import SOURCE as EDITION

DATA = "data/tau2/domains/banking_knowledge/"
CODE = "src/tau2/domains/banking_knowledge/"

_LISTING = files(__package__).joinpath("pins.sha256").read_text("utf-8")
_CODE_PINS = {
    f"{CODE}tools.py": "e7287dc76ab74f7c172a9b632b6ebdb067a85bbc0cb7c769f7bdf08ec18aa1c0",
    f"{CODE}retrieval_mixins.py": (
        "1eb9051ff164329ab16fb0976ac36f7442346a894061ce657b1fb86c8e1ff86e"
    ),
    "src/tau2/knowledge/postprocessors/pointwise_llm_reranker.py": (
        "878a8f22f507727357e2d7cff8ff6d289b3101ea33b602a198594eb5e8e23503"
    ),
}
PINS = {DATA + path: pin for pin, path in map(str.split, _LISTING.splitlines())} | _CODE_PINS

# One checksum stands for the 812 data files, so that every run's record stays small.
CHECKSUMS = {DATA: sha256(_LISTING.encode()).hexdigest()} | _CODE_PINS


def _build(upstream: Mapping[str, bytes]) -> dict[str, bytes]:
    from tausweep_domains.tau3.banking.importer import build  # only an import needs the readers

    return build(upstream)


SOURCE = DataSource(
    "tau3-banking", EDITION.repository, EDITION.commit, PINS, _build, within=EDITION
)


def read_text(path: str) -> str:
    return SOURCE.read(path).decode()


def read_json(path: str) -> Any:
    return orjson.loads(SOURCE.read(path))
