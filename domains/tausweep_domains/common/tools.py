"""Look-ups and error texts that every edition's tools use."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from tausweep import Database, ToolError

Json = dict[str, Any]


def look_up(records: Mapping[str, Any], key: Any, refusal: str) -> Json:
    try:
        record: Json = records[key]
    except KeyError:
        raise ToolError(refusal) from None
    return record


def payment_method(db: Database, user_id: str, method_id: Any) -> Json:
    return look_up(db.users[user_id]["payment_methods"], method_id, "payment method not found")


def bad_call(method: str, known: Container[str], required: Iterable[str], given: Json) -> str:
    """Python 3.11's and 3.12's words for an unknown or missing argument, whichever runs this."""
    if unknown := [argument for argument in given if argument not in known]:
        return f"{method} got an unexpected keyword argument '{unknown[0]}'"
    *first, last = (f"'{argument}'" for argument in required if argument not in given)
    if not first:
        return f"{method} missing 1 required positional argument: {last}"
    listed = f"{', '.join(first)}{',' if len(first) > 1 else ''} and {last}"
    return f"{method} missing {len(first) + 1} required positional arguments: {listed}"
