"""Requests for a higher credit limit, and the payment history that decides them."""

from itertools import takewhile
from typing import Any

from tausweep import Database
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.banking.tools.calls import (
    banking_tool,
    bullets,
    digest,
    executed,
    needs,
    number,
    require,
)
from tausweep_domains.tau3.banking.tools.credit_cards import CARD, missing, owned
from tausweep_domains.tau3.banking.tools.records import (
    TODAY,
    add,
    amount_or_zero,
    get,
    history,
    where,
)

_TABLE = "credit_limit_increase_requests"
_DENIAL_REASONS = (
    *("insufficient_account_age", "cooldown_period_active", "pending_disputes"),
    *("pending_replacement_card", "past_due_balance", "high_utilization"),
    *("insufficient_payment_history", "requested_amount_exceeds_limit", "other"),
)


def _record(db: Database, card: Any, user_id: Any, increase: float, fields: Json) -> str | None:
    """The new record's key. A request and its approval share one, so the first of them stays."""
    key = f"cli_{digest(12, 'cli_request', card, user_id, f'{increase:.2f}')}"
    record = {"request_id": key, CARD: card, "user_id": user_id} | fields
    return key if add(db, _TABLE, key, record) else None


@banking_tool
def submit_credit_limit_increase_request_7392(
    db: Database, credit_card_account_id: Any, user_id: Any, requested_increase_amount: Any
) -> str:
    card, invalid = credit_card_account_id, "Invalid requested_increase_amount. Must be a whole"
    needs(card, user_id, requested_increase_amount is not None)
    amount = number(requested_increase_amount, f"{invalid} number.")
    require(amount.is_integer(), f"{invalid} number of dollars.")
    require(amount > 0, "Requested increase amount must be positive.")
    owned(db, "credit_card_accounts", card, "Credit card account", user_id)
    fields = {"requested_increase_amount": int(amount), "submitted_at": TODAY, "status": "PENDING"}
    key = _record(db, card, user_id, amount, fields)
    require(key, "A similar request may already exist.")
    heading = "Credit limit increase request submitted successfully."
    facts = {"Request ID": key, "Account": card, "Requested Increase": f"${int(amount):,}"}
    done = executed(heading, "submit_credit_limit_increase_request_7392")
    return bullets(done, facts | {"Status": "PENDING"})


@banking_tool
def get_credit_limit_increase_history_4829(db: Database, credit_card_account_id: Any) -> str:
    words = (
        "Credit limit increase history retrieved.",
        "Credit limit increase history for account",
        "No credit limit increase requests found for this account.",
    )
    name = "get_credit_limit_increase_history_4829"
    return history(db, name, _TABLE, CARD, credit_card_account_id, words=words)


@banking_tool
def get_payment_history_6183(db: Database, credit_card_account_id: Any, months: Any) -> str:
    card = credit_card_account_id
    needs(card, months is not None, refusal=missing(CARD, "months"))
    months = number(months, "Invalid months value. Must be a positive integer.", int)
    require(months > 0, "months must be a positive integer.")
    found = where(db, "payment_history", CARD, card).values()
    if not found:
        return f"No payment history found for account '{card}'."
    payments = sorted(found, key=lambda each: each.get("payment_date") or "", reverse=True)[:months]
    on_time = list(takewhile(lambda each: each.get("status") == "ON_TIME", payments))
    return (
        f"Payment history for account '{card}' (last {months} months):\n"
        f"Consecutive on-time payments: {len(on_time)}"
    ) + "".join(
        f"\n\n  - Payment Date: {each.get('payment_date')}\n    Amount: {each.get('amount')}"
        f"\n    Status: {each.get('status')}"
        for each in payments
    )


@banking_tool
def approve_credit_limit_increase_5847(
    db: Database, credit_card_account_id: Any, user_id: Any, new_credit_limit: Any
) -> str:
    card = credit_card_account_id
    needs(card, user_id, new_credit_limit is not None)
    account = owned(db, "credit_card_accounts", card, "Credit card account", user_id)
    disputes = where(db, "transaction_disputes", "user_id", user_id).values()
    orders = where(db, "credit_card_orders", CARD, card).values()
    barred = (
        any(each.get("status") in ("SUBMITTED", "UNDER_REVIEW", "PENDING") for each in disputes)
        or any(each.get("status") in ("PENDING", "PROCESSING", "SHIPPED") for each in orders)
        or account.get("account_status", "").upper()
        in ("PAST_DUE", "DELINQUENT", "COLLECTIONS", "CLOSED")
    )
    require(not barred, "Credit limit increase request cannot be approved at this time.")
    old, new = amount_or_zero(str(account.get("credit_limit"))), float(new_credit_limit)
    previous, limit, increase = (f"${amount:.2f}" for amount in (old, new, new - old))
    db.credit_card_accounts.edit(card)["credit_limit"] = limit
    fields = {"previous_limit": previous, "new_limit": limit, "increase_amount": increase}
    _record(db, card, user_id, new - old, fields | {"decision_date": TODAY, "status": "APPROVED"})
    facts = {"Account": card, "Previous Limit": previous, "New Limit": limit, "Increase": increase}
    done = bullets("Credit limit increase approved!", facts | {"Effective Date": TODAY})
    return f"{done}\nThe customer will receive a confirmation email."


@banking_tool
def deny_credit_limit_increase_5848(
    db: Database, credit_card_account_id: Any, user_id: Any, denial_reason: Any
) -> str:
    card, listed = credit_card_account_id, ", ".join(_DENIAL_REASONS)
    needs(card, user_id, denial_reason)
    require(denial_reason in _DENIAL_REASONS, f"Invalid denial_reason. Must be one of: {listed}")
    get(db, "credit_card_accounts", card, "Credit card account")
    fields = {"denial_reason": denial_reason, "decision_date": TODAY, "status": "DENIED"}
    _record(db, card, user_id, 0, fields)
    facts = {"Account": card, "Denial Reason": denial_reason, "Date": TODAY}
    done = bullets("Credit limit increase request denied.", facts)
    return f"{done}\nThe customer will receive a notification explaining the denial."
