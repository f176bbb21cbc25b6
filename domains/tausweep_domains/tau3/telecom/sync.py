"""Keeps the customer's surroundings in step with the carrier's records."""

from typing import Any

from tausweep import Database, ToolError
from tausweep_domains.tau3.telecom.accounts import first_bill, get_customer_by_phone
from tausweep_domains.tau3.telecom.phone import put


def _phone_number(line: Any) -> Any:
    return line["phone_number"]


def sync(db: Database) -> None:
    around = db.surroundings
    number = around["phone_number"]
    if number is None:
        return
    found = db.lines.find(_phone_number, number)
    if not found:
        raise ToolError(f"Line with phone number {number} not found")
    line = db.lines[found[0]]
    allowance = db.plans[line["plan_id"]]["data_limit_gb"] + line["data_refueling_gb"]
    put(
        around,
        line_active=line["status"] == "Active",
        roaming_allowed=line["roaming_enabled"],
        mobile_data_usage_exceeded=line["data_used_gb"] >= allowance,
    )
    _sync_payment(db, number)


def _sync_payment(db: Database, number: str) -> None:
    asked = db.surroundings["payment_request"]
    if asked is not None:
        if not asked["paid"]:
            return
        db.bills.edit(asked["bill_id"])["status"] = "Paid"
    bill = first_bill(db, get_customer_by_phone(db, number), "Awaiting Payment")
    asked = bill and {"bill_id": bill["bill_id"], "amount_due": bill["total_due"], "paid": False}
    put(db.surroundings, payment_request=asked)
