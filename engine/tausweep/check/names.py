"""This module finds the ids and emails in an instruction that name nothing in the database."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from tausweep.world.database import Base, to_json
from tausweep.world.domain import Domain
from tausweep.world.task import Task

_TOKEN = re.compile(r"\w+(?:[-.+@']\w+)*")
_EMAIL = re.compile(r"[^@]+@[^@]+\.[A-Za-z]{2,}")
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d-\d\d.*|\d+\.\d+|\d{1,5}")
_NOUN_AND_KEY = re.compile(
    r"\b(\w+) (?:(?i:number|id|code) )?(?:is )?#?(\d+|[A-Z]{4,})(?![-.,@]?\w)"
)
_MOST_PREFIXES = 8


class _Known(NamedTuple):
    words: frozenset[str]
    """All that the database holds, in lower case."""
    forms: frozenset[str]
    """The forms that its ids take."""
    plain: frozenset[tuple[str, str]]
    """Keys like `1001` and `XPFF` are told from amounts and words by a noun, such as `order`."""


def tokens(text: str) -> list[str]:
    return [token.removesuffix("'s") for token in _TOKEN.findall(text)]


def unknown_names(domain: Domain, task: Task) -> list[str]:
    """One that a write or a failing call also holds is taken to be new, or wrong on purpose."""
    known = _known(domain.base)
    phrases = _NOUN_AND_KEY.findall(task.instruction)
    named = [key for noun, key in phrases if (noun.lower(), _plain_form(key)) in known.plain]
    named += (
        token
        for token in tokens(task.instruction)
        if _EMAIL.fullmatch(token) or not known.forms.isdisjoint(_forms(token))
    )
    if not (unknown := [name for name in dict.fromkeys(named) if name.lower() not in known.words]):
        return []
    # A look-up that succeeds with it may just have found nothing.
    calls = zip(task.actions, domain.goal(task).results, strict=True)
    meant = [[dict(call.arguments), r.text] for call, r in calls if r.write or r.failed]
    given = _words([meant, task.outputs, domain.policy, domain.new_world(task).changes()])
    return [name for name in unknown if name.lower() not in given]


@lru_cache(maxsize=2)
def _known(base: Base) -> _Known:
    tables = {name: dict(table.records) for name, table in base.tables.items()}
    groups: dict[str, set[str]] = {name: set(records) for name, records in tables.items()}
    for records in tables.values():
        _collect_ids(list(records.values()), groups)
    forms = {form for ids in groups.values() for form in _forms_of(ids)}
    nouns = {name: name.lower().removesuffix("s").rpartition("_")[2] for name in tables}
    plain = {(nouns[name], _plain_form(key)) for name, keys in tables.items() for key in keys}
    return _Known(frozenset(_words(tables)), frozenset(forms), frozenset(plain))


def _plain_form(key: str) -> str:
    return re.sub("[A-Z]", "X", re.sub(r"\d", "9", key))


def _collect_ids(value: Any, groups: dict[str, set[str]]) -> None:
    """Records hold ids that are no table's keys, such as a customer's cards."""
    for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        if isinstance(item, dict | list):
            _collect_ids(item, groups)
        elif isinstance(item, str) and (name == "id" or str(name).endswith("_id")):
            groups.setdefault(f".{name}", set()).add(item)


def _words(value: Any) -> set[str]:
    text = to_json(value).encode().decode("unicode_escape").lower()
    found = set(tokens(text))
    return found.union(*(re.split(r"[-.+@']", each) for each in found if not each.isalnum()))


def _forms_of(ids: Iterable[str]) -> set[str]:
    """Ids with a few fixed prefixes are known by those, so that `A4` is not like `W123`."""
    pairs = [forms for each in ids if (forms := _forms(each.lstrip("#")))]
    exact = {forms[0] for forms in pairs}
    return exact if len(exact) <= _MOST_PREFIXES else {forms[1] for forms in pairs}


def _forms(token: str) -> tuple[str, ...]:
    """Give its form with its letters as they are, and with any letters in their place."""
    if _DATE_OR_AMOUNT.fullmatch(token) or not re.search(r"\d", token):
        return ()
    if token.isdigit():
        return ("9" * len(token),) * 2
    exact = re.sub(r"\d+", "9", token.lower())
    if token.isalnum():
        return exact, ("X" if token.isupper() else "x") * len(token)
    return exact, re.sub(r"[^\W\d_]+", "*", exact)
