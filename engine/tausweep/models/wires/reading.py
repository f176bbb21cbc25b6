"""What the wire formats share in reading a reply. Nothing here repairs what a model said."""

import json
import re
from typing import Any

from tausweep.errors import TransientError
from tausweep.messages import Json, ToolCall, Usage

MOST_TOKENS = 10**9
"""No call is this large. A count beyond it is junk, and would stall the limiter for good."""

_TAG = "(?:seed:|mm:|longcat_)?(?:think|thinking|thought|reasoning)"
# What opens and what closes each family's reasoning.
_WRAPPERS = (
    (f"<{_TAG}>", f"</{_TAG}>"),
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|channel\|>analysis<\|message\|>", r"<\|channel\|>final<\|message\|>"),  # gpt-oss
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
    ("<unused94>(?:thought)?", "<unused95>"),  # MedGemma
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"\AHere are my reasoning steps:(?=.*\[BEGIN FINAL)", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
)
# Wrappers that are only words: gpt-oss with its special tokens stripped, and Granite.
_WORDS = (
    (r"\Aanalysis(?=[A-Z]|.*assistant(?:final|comm))|assistantanalysis", "assistantfinal"),
    (r"\AHere is my thought process:(?=.*Here is my response:)", "Here is my response:"),
)
_FIRST_WORDS = ("analysis", "assistantanalysis", "Here is my thought process:")
_THINKING, _THINKING_IN_WORDS = (
    re.compile(
        f"(?P<opens>{'|'.join(opens for opens, _ in rows)})|{'|'.join(ends for _, ends in rows)}",
        re.DOTALL | case,
    )
    for rows, case in ((_WRAPPERS, re.IGNORECASE), (_WORDS, 0))
)
_AROUND_SPEECH = re.compile(
    r"<\|(?:(?:START|END)_RESPONSE|(?:begin|end)_of_solution|return|end)\|>|\[END FINAL RESPONSE\]"
)
_CALL_MARKUP = re.compile(
    r"<(?:\w{1,12}:)?(?:tool_calls?|function_calls?|tool_use|TOOLCALL|start_function_call)>"
    r"|<function=|<invoke name=|<\|(?:python_tag|tool_call|START_ACTION)|<｜(?:tool▁call|DSML)"
    r"|\[TOOL_CALLS\]|```tool_(?:code|call)|<\|channel\|>commentary to=|functools\["
    r"|</(?:tool_call|function|parameter|invoke|arg_value)>|<tool_call\|>|\bto=functions\."
)
_BARE_CALL = re.compile(
    r'\s*+(?:```(?:json)?\s*+)?\[?\s*+\{\s*+(?:"type":\s*"function",\s*)?'
    r'"name":\s*"[\w.-]+",\s*"(?:arguments|parameters)":'
)


def malformed(what: str) -> TransientError:
    return TransientError(f"The reply is not in the expected form: {what}.")


def objects(value: Any, what: str) -> list[Json]:
    """A list of JSON objects, or an empty one for null."""
    if value is None:
        return []
    if type(value) is not list:
        raise malformed(f"{what} is not a list")
    for item in value:
        if type(item) is not dict:
            raise malformed(f"{what} holds something other than objects")
    return value


def string(value: Any) -> str | None:
    return value if type(value) is str else None


def text_of(parts: Any, key: str = "text") -> str | None:
    """The text of a string or a list of parts, or None where there is none."""
    if type(parts) is not list:
        return string(parts)
    found = [part.get(key) if type(part) is dict else part for part in parts]
    texts = [text for text in found if type(text) is str]
    return "".join(texts) if texts else None


def tool_call(name: Any, arguments: Any, call_id: Any) -> ToolCall:
    return ToolCall(_raw(name), _raw(arguments), _raw(call_id))


def _raw(value: Any) -> str:
    """The standard encoder keeps 2 and 2.0 apart, and holds numbers of any size."""
    if type(value) is str:
        return value
    return "" if value is None else json.dumps(value)


def split_reasoning(
    text: str | None, reasoning: str | None, called: bool
) -> tuple[str | None, str | None, tuple[str, ...]]:
    """What was said, what was only thought, and the flags that the two deserve."""
    flags: tuple[str, ...] = ()
    if text and (wrappers := _wrappers(text)):
        text, thought = _unthink(text, wrappers)
        reasoning = "\n".join(filter(None, (reasoning, thought)))
        flags = ("leaked_reasoning",)
    marked = text and ("<" in text or "[" in text or "{" in text or "`" in text)
    if text and marked and (_CALL_MARKUP.search(text) or _BARE_CALL.match(text)):
        return text, reasoning or None, (*flags, "unparsed_call")
    # A model may draft in its reasoning the call that it then makes properly.
    if reasoning and not called and _CALL_MARKUP.search(reasoning):
        flags += ("unparsed_call",)
    return text, reasoning or None, flags


def _wrappers(text: str) -> re.Pattern[str] | None:
    """The pattern that finds reasoning in the text. Plain tests spare most texts a search."""
    if ("<" in text or "[" in text or "◁" in text) and _THINKING.search(text):
        return _THINKING
    worded = text.startswith(_FIRST_WORDS) or "assistantfinal" in text
    return _THINKING_IN_WORDS if worded and _THINKING_IN_WORDS.search(text) else None


def _unthink(text: str, wrappers: re.Pattern[str]) -> tuple[str | None, str]:
    said: list[str] = []
    thought: list[str] = []
    inside, start = False, 0
    for tag in wrappers.finditer(text):
        opens = tag["opens"] is not None
        # A closing tag alone ends a block that the chat template opened in the prompt.
        (said if opens and not inside else thought).append(text[start : tag.start()])
        inside, start = opens, tag.end()
    if inside:
        thought, said = [*said, *thought, text[start:]], []
    else:
        said.append(text[start:])
    speech = _AROUND_SPEECH.sub("", "".join(said))
    return speech.strip() or None, "\n".join(filter(None, map(str.strip, thought)))


def count(value: Any) -> int:
    """A number of tokens, or -1 for anything else."""
    if type(value) is int:
        return value if 0 <= value < MOST_TOKENS else -1
    return count(int(value)) if type(value) is float and value.is_integer() else -1


def detail(details: Any, key: str) -> int:
    """A count that may be left out, as may the object that holds it."""
    return stated(details, key) or 0


def stated(details: Any, key: str) -> int | None:
    """A count that is unknown, and not 0, if it is left out."""
    value = details.get(key) if type(details) is dict else None
    return None if value is None else count(value)


def cache_counts(details: Any) -> tuple[int | None, int, int]:
    """Reads, writes and 12-hour writes, from OpenAI's details of the input."""
    if not details or type(details) is not dict:
        return None, 0, 0
    long = detail(details.get("cache_write_tokens_details"), "ttl_12h_tokens")
    return stated(details, "cached_tokens"), detail(details, "cache_write_tokens"), long


def usage_from(
    tokens_in: int, tokens_out: int, cached: int | None, written: int, long: int, reasoning: int
) -> Usage | None:
    """None where the counts cannot all be true, since a wrong cost is worse than no cost."""
    if tokens_in <= 0 or tokens_out < 0 or (cached or 0) < 0 or not 0 <= long <= written:
        return None
    if (cached or 0) + written > tokens_in:
        return None
    # Some routers only estimate the reasoning, which is billed as output in any case.
    if not 0 <= reasoning <= tokens_out:
        reasoning = max(0, min(reasoning, tokens_out))
    return Usage(tokens_in, tokens_out, cached, written, long, reasoning)
