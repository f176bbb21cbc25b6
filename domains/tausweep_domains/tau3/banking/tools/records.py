"""Reading, adding and listing the database's free-form records."""

import json
import operator
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from typing import Any

from tausweep import Database
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.banking.tools.calls import Refusal, executed, needs_one

NOW = datetime(2025, 11, 14, 3, 40)
TODAY = "11/14/2025"
LIVE = ("OPEN", "ACTIVE")

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "contains": lambda held, value: held is not None and value in held,
    "startswith": lambda held, value: held is not None and str(held).startswith(value),
    "endswith": lambda held, value: held is not None and str(held).endswith(value),
    "in": lambda held, value: held in value,
    "nin": lambda held, value: held not in value,
}


def get(db: Database, table: str, key: Any, what: str) -> Json:
    if key not in db[table]:
        raise Refusal(f"{what} '{key}' not found.")
    record: Json = db[table][key]
    return record


def add(db: Database, table: str, key: str, record: Json) -> bool:
    """Whether the key was free. If not, nothing changes."""
    if key in db[table]:
        return False
    db[table][key] = record
    return True


def where(db: Database, table: str, field: str, value: Any) -> dict[str, Json]:
    """The records whose field equals the value, in stored order."""
    records = db[table]
    keys = records.find(_text_in(field), value) if isinstance(value, str) else records
    return {key: records[key] for key in keys if records[key].get(field) == value}


@cache
def _text_in(field: str) -> Callable[[Json], str | None]:
    return lambda record: held if isinstance(held := record.get(field), str) else None


def amount_of(value: Any) -> float:
    if isinstance(value, str):
        return float(value.replace("$", "").replace(",", ""))
    return float(value) if isinstance(value, int | float) else 0.0


def amount_or_zero(value: Any) -> float:
    try:
        return amount_of(value)
    except ValueError:
        return 0.0


def balance(account: Json) -> float:
    return amount_of(account.get("current_holdings", account.get("balance", 0)))


def age(account: Json) -> int | None:
    """In whole days, if the date can be read."""
    try:
        return (NOW - datetime.strptime(account.get("date_opened") or "", "%m/%d/%Y")).days
    except ValueError:
        return None


def listing(table: str, found: Sequence[tuple[str, Json]]) -> str:
    if not found:
        return f"No records found in '{table}'."
    return f"Found {len(found)} record(s) in '{table}':\n" + "".join(
        f"\n{at}. Record ID: {key}\n" + "".join(f"   {k}: {v}\n" for k, v in record.items())
        for at, (key, record) in enumerate(found, 1)
    )


def lookup(db: Database, table: str, field: str, value: Any) -> str:
    """The benchmark pastes the value into JSON text, so a quote breaks the query or adds to it."""
    try:
        conditions = json.loads(f'{{"{field}": "{value}"}}')
        return listing(table, _query(db, table, field, conditions))
    except json.JSONDecodeError as error:
        return f"Error: Invalid JSON: {error}"
    except (TypeError, ValueError, RecursionError) as error:
        return f"Error querying database: {error}"


def _query(db: Database, table: str, field: str, conditions: Json) -> list[tuple[str, Json]]:
    for name in conditions.keys() & {"db", "db_name", "return_ids"}:
        raise TypeError(f"query_db() got multiple values for argument '{name}'")
    limit, found = conditions.pop("limit", None), []
    for key, record in where(db, table, field, conditions.pop(field)).items():
        if all(_holds(record, name, value) for name, value in conditions.items()):
            found.append((key, record))
            if limit is not None and len(found) >= limit:
                break
    return found


def _holds(record: Json, condition: str, value: Any) -> bool:
    field, test = condition.rsplit("__", 1) if "__" in condition else (condition, "eq")
    try:
        return bool(_OPERATORS.get(test, _OPERATORS["eq"])(record.get(field), value))
    except (TypeError, ValueError):
        return False


def unless_empty(found: str, instead: str) -> str:
    """The benchmark tests the text, so these words inside a record also mean that none matched."""
    return instead if "No records found" in found or "No results found" in found else found


def require_credit_card(db: Database, account_id: Any) -> None:
    if not unless_empty(lookup(db, "credit_card_accounts", "account_id", account_id), ""):
        raise Refusal(f"Credit card account '{account_id}' not found.")


def history(
    db: Database, name: str, table: str, field: str, value: Any, *, words: tuple[str, str, str]
) -> str:
    """A lookup with `words`: a heading, what it is a list of, and what to say if it is empty."""
    needs_one(field, value)
    heading, subject, nothing = words
    found = unless_empty(lookup(db, table, field, value), f"\n{nothing}")
    return f"{executed(heading, name)}\n{subject} {value}:\n{found}"
