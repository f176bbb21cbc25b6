"""What a provider's word for why a reply ended means, in any wire format."""

import re

from tausweep.errors import TransientError

USUAL = frozenset(
    ("stop", "tool_calls", "end_turn", "tool_use", "stop_sequence", "completed", "complete")
) | {"function_call", "tool_call", "eos", "eos_token", "end", "normal"}
UNUSUAL = ("unusual_finish",)

_FAILED = "failed"
# Gateways pass on each vendor's own words, so a row matches an idea. The first that matches wins.
_MEANINGS = (
    ("unparsed_call", "malformed|function_call_filter|unexpected_tool_call"),
    ("filtered", "filter|sensitive|safety|recitation|blocklist|prohibited|spii|guardrail"),
    ("filtered", "refusal|toxic|moderation|content_policy"),
    ("truncated", "length|max_(output_|new_)?tokens|token_limit|context_window|error_limit"),
    (_FAILED, "error|fail|abort|interrupt|cancel|timed?_?out|overload|insufficient|unavailable"),
)


def finish_flags(finish: str | None, native: str | None = None) -> tuple[str, ...]:
    """The flags that an ending deserves. A reply that the provider gave up on raises.

    `native` is the model's own vendor's word, which a router may have blurred to stop or error.
    """
    for word in (native, finish):
        if word and word not in USUAL and (meaning := _meaning(word)):
            if meaning == _FAILED:
                raise TransientError(f"The provider gave up on the reply ({word[:80]}).")
            return (meaning,)
    return UNUSUAL if finish and finish.lower() not in USUAL else ()


def _meaning(word: str) -> str | None:
    folded = word.lower().replace("-", "_")
    return next((meaning for meaning, signs in _MEANINGS if re.search(signs, folded)), None)


def check_produced(holds_anything: bool, tokens_out: int) -> None:
    """With no finish reason and no output, as on a cold start, the model never ran."""
    if not holds_anything and tokens_out <= 0:
        raise TransientError("The provider produced nothing, and gave no finish reason.")
