"""The `grep` tool: documents ranked by their matches of a model's regular expression."""

import marshal
import re
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from tausweep import FetchContext, ToolError
from tausweep_domains.tau3.banking.retrieval import count_matches
from tausweep_domains.tau3.banking.retrieval.documents import Found, KnowledgeBase, best
from tausweep_domains.tau3.banking.retrieval.processes import in_thread
from tausweep_domains.tau3.toolkit import no_attribute

SECONDS = 30.0


@dataclass(frozen=True)
class Grep:
    base: KnowledgeBase
    top_k: int
    case_sensitive: bool

    async def __call__(self, context: FetchContext, pattern: Any) -> Found:
        if not isinstance(pattern, str):
            raise ToolError(no_attribute(pattern, "strip"))
        counts = await in_thread(self._count, pattern) if pattern.strip() else [0]
        hits = [(at, score) for at, score in best(np.array(counts, float), self.top_k) if score]
        return hits, "" if hits else f"No matches found for pattern: {pattern}"

    def _count(self, pattern: str) -> list[int]:
        asked = pattern, 0 if self.case_sensitive else re.IGNORECASE.value, SECONDS
        texts = [document.content for document in self.base.documents]
        try:
            done = subprocess.run(
                [sys.executable, "-I", "-S", count_matches.__file__],
                input=marshal.dumps(asked) + marshal.dumps(texts),
                capture_output=True,
                timeout=SECONDS,
                check=True,
                start_new_session=True,  # Ctrl-C is for the run, which lets this finish
            )
        except subprocess.TimeoutExpired:
            raise ToolError(f"the pattern took more than {SECONDS:g} seconds to match") from None
        answer: list[int] | str = marshal.loads(done.stdout)
        if isinstance(answer, str):
            raise ToolError(answer)
        return answer
