"""The agent's tools: customers, lines and bills."""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any
from zlib import crc32

from tausweep import Database, ToolError
from tausweep_domains.common.tools import Json
from tausweep_domains.tau1.toolbox import transfer_to_human_agents
from tausweep_domains.tau3.toolkit import Toolkit

TODAY = "2025-02-25"
_CYCLE_END = "2025-02-28"
_TABLES_BY_INITIAL = {"L": "lines", "D": "devices", "B": "bills", "C": "customers", "P": "plans"}

TOOLS = Toolkit("TelecomTools")
TOOLS.add(transfer_to_human_agents)


def lookup(db: Database, table: str, key: Any) -> Json:
    if not isinstance(key, str) or key not in db[table]:
        raise ToolError(f"{table[:-1].capitalize()} with ID {key} not found")
    record: Json = db[table][key]
    return record


def line_of(db: Database, customer_id: Any, line_id: Any) -> Json:
    if line_id not in lookup(db, "customers", customer_id)["line_ids"]:
        raise ToolError(f"Line {line_id} not found for customer {customer_id}")
    return lookup(db, "lines", line_id)


def first_bill(db: Database, customer: Json, status: str) -> Json | None:
    for bill_id in customer["bill_ids"]:
        bill: Json = db.bills[bill_id]
        if bill["status"] == status:
            return bill
    return None


def open_bill(db: Database, customer_id: str, bill_id: str, month: str, status: str) -> None:
    """An empty bill for a month of 31 days."""
    db.bills[bill_id] = {
        "bill_id": bill_id,
        "customer_id": customer_id,
        "period_start": f"{month}-01",
        "period_end": f"{month}-31",
        "issue_date": f"{month}-01",
        "total_due": 0.0,
        "due_date": f"{month}-15",
        "line_items": [],
        "status": status,
    }
    db.customers.edit(customer_id)["bill_ids"].append(bill_id)


def charge(db: Database, bill_id: str, description: str, amount: float) -> None:
    bill = db.bills.edit(bill_id)
    item = {"description": description, "amount": amount, "date": TODAY, "item_type": "Charge"}
    bill["line_items"].append(item)
    bill["total_due"] += amount


@TOOLS.reads
def get_customer_by_phone(db: Database, phone_number: Any) -> Json:
    customers: Iterable[Json] = db.customers.values()
    for customer in customers:
        if customer["phone_number"] == phone_number or any(
            db.lines[line_id]["phone_number"] == phone_number for line_id in customer["line_ids"]
        ):
            return customer
    raise ToolError(f"Customer with phone number {phone_number} not found")


@TOOLS.reads
def get_customer_by_id(db: Database, customer_id: Any) -> Json:
    return lookup(db, "customers", customer_id)


@TOOLS.reads
def get_customer_by_name(db: Database, full_name: Any, dob: Any) -> list[Json]:
    name = full_name.lower()
    customers = db.customers.values()
    return [c for c in customers if c["full_name"].lower() == name and c["date_of_birth"] == dob]


@TOOLS.reads
def get_details_by_id(db: Database, id: Any) -> Json:
    for initial, table in _TABLES_BY_INITIAL.items():
        if id.startswith(initial):
            return lookup(db, table, id)
    raise ToolError(f"Unknown ID format or type: {id}")


@TOOLS.writes
def suspend_line(db: Database, customer_id: Any, line_id: Any, reason: Any) -> Json:
    if line_of(db, customer_id, line_id)["status"] != "Active":
        raise ToolError("Line must be active to suspend")
    line = db.lines.edit(line_id)
    line.update(status="Suspended", suspension_start_date=TODAY)
    message = "Line suspended successfully. $5/month holding fee will apply."
    return {"message": message, "line": line}


@TOOLS.writes
def resume_line(db: Database, customer_id: Any, line_id: Any) -> Json:
    if line_of(db, customer_id, line_id)["status"] not in ("Suspended", "Pending Activation"):
        raise ToolError("Line must be suspended to resume")
    line = db.lines.edit(line_id)
    line.update(status="Active", suspension_start_date=None)
    return {"message": "Line resumed successfully", "line": line}


@TOOLS.reads
def get_bills_for_customer(db: Database, customer_id: Any, limit: Any = 12) -> list[Json]:
    bills = [db.bills[bill_id] for bill_id in lookup(db, "customers", customer_id)["bill_ids"]]
    return sorted(bills, key=itemgetter("issue_date"), reverse=True)[:limit]


@TOOLS.writes
def send_payment_request(db: Database, customer_id: Any, bill_id: Any) -> str:
    customer = lookup(db, "customers", customer_id)
    if first_bill(db, customer, "Awaiting Payment"):
        raise ToolError("A bill is already awaiting payment for this customer")
    if bill_id not in customer["bill_ids"]:
        raise ToolError(f"Bill {bill_id} not found for customer {customer_id}")
    db.bills.edit(bill_id)["status"] = "Awaiting Payment"
    return f"Payment request sent to the customer for bill {bill_id}"


@TOOLS.reads
def get_data_usage(db: Database, customer_id: Any, line_id: Any) -> Json:
    line = line_of(db, customer_id, line_id)
    # The benchmark shows numbers as strings wherever they are not inside a record.
    return {
        "line_id": line_id,
        "data_used_gb": str(line["data_used_gb"]),
        "data_limit_gb": str(db.plans[line["plan_id"]]["data_limit_gb"]),
        "data_refueling_gb": str(line["data_refueling_gb"]),
        "cycle_end_date": _CYCLE_END,
    }


@TOOLS.writes
def enable_roaming(db: Database, customer_id: Any, line_id: Any) -> str:
    return _set_roaming(db, line_of(db, customer_id, line_id), enabled=True)


@TOOLS.writes
def disable_roaming(db: Database, customer_id: Any, line_id: Any) -> str:
    return _set_roaming(db, line_of(db, customer_id, line_id), enabled=False)


def _set_roaming(db: Database, line: Json, *, enabled: bool) -> str:
    state = "enabled" if enabled else "disabled"
    if line["roaming_enabled"] == enabled:
        return f"Roaming was already {state}"
    db.lines.edit(line["line_id"])["roaming_enabled"] = enabled
    return f"Roaming {state} successfully"


@TOOLS.writes
def refuel_data(db: Database, customer_id: Any, line_id: Any, gb_amount: Any) -> Json:
    price = db.plans[line_of(db, customer_id, line_id)["plan_id"]]["data_refueling_price_per_gb"]
    if gb_amount <= 0:
        raise ToolError("Refuel amount must be positive")
    cost = gb_amount * price
    line = db.lines.edit(line_id)
    line["data_refueling_gb"] += gb_amount
    description = f"Data refueling: {gb_amount} GB at ${price}/GB"
    charge(db, _draft_bill_id(db, customer_id), description, cost)
    return {
        "message": f"Successfully added {gb_amount} GB of data for line {line_id} for ${cost:.2f}",
        "new_data_refueling_gb": str(line["data_refueling_gb"]),
        "charge": str(cost),
    }


def _draft_bill_id(db: Database, customer_id: str) -> str:
    customer = db.customers[customer_id]
    if draft := first_bill(db, customer, "Draft"):
        return str(draft["bill_id"])
    # The benchmark draws the digits at random. A resumed episode must get the same ones again.
    seed = f"{customer_id} {len(customer['bill_ids'])}"
    bill_id = f"B{crc32(seed.encode()):08x}"
    open_bill(db, customer_id, bill_id, "2025-03", "Draft")
    return bill_id
