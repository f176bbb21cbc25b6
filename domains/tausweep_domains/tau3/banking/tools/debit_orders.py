"""Ordering a debit card, and activating it."""

from collections.abc import Collection
from typing import Any

from tausweep import Database
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.banking.tools.accounts import posted
from tausweep_domains.tau3.banking.tools.calls import (
    banking_tool,
    digest,
    digits,
    lines,
    needs,
    number,
    one_of,
    require,
    title,
)
from tausweep_domains.tau3.banking.tools.credit_cards import owned
from tausweep_domains.tau3.banking.tools.debit_cards import (
    debit_card,
    require_digits,
    require_good_pin,
    require_open_account,
    require_same_card,
    required,
)
from tausweep_domains.tau3.banking.tools.records import TODAY, add, get, where

_DELIVERY_DAYS = {"STANDARD": "7-10", "EXPEDITED": "3-5", "RUSH": "1-2"}
_REISSUED_FOR = {"lost": "lost", "stolen": "stolen", "fraud": "fraud", "fraud_suspected": "fraud"}
_ACTIVATED_BY = {
    **dict.fromkeys(("new_account", "first_card"), "activate_debit_card_8291"),
    **dict.fromkeys(("lost", "stolen", "fraud"), "activate_debit_card_8292"),
    **dict.fromkeys(("damaged", "upgrade", "expired", "bank_reissue"), "activate_debit_card_8293"),
}
_ACTIVE = f"Status: ACTIVE\nActivation Date: {TODAY}\n"


@banking_tool
def order_debit_card_5739(
    db: Database,
    account_id: Any,
    user_id: Any,
    delivery_option: Any,
    delivery_fee: Any,
    card_design: Any,
    design_fee: Any,
    shipping_address: Any,
    excess_replacement_fee: Any = None,
) -> str:
    delivery, design = (
        None if fee is None else number(fee, f"{name} must be a number.")
        for name, fee in (("delivery_fee", delivery_fee), ("design_fee", design_fee))
    )
    try:
        excess: float = float(excess_replacement_fee or 0)
    except (TypeError, ValueError):
        excess = 0
    refusal = required(
        "account_id, user_id, delivery_option, delivery_fee, card_design, design_fee, "
        "shipping_address"
    )
    needs(account_id, user_id, delivery_option, card_design, shipping_address, refusal=refusal)
    needs(delivery is not None, design is not None, refusal=refusal)
    one_of("delivery_option", option := delivery_option.upper(), " ".join(_DELIVERY_DAYS))
    one_of("card_design", style := card_design.upper(), "CLASSIC PREMIUM CUSTOM")
    fees: Json = {"delivery_fee": delivery, "design_fee": design, "excess_replacement_fee": excess}
    # Not `sum`, which rounds differently from Python 3.12 on.
    total = fees["delivery_fee"] + fees["design_fee"] + excess
    held = _funds(db, account_id, user_id, total)

    key = f"dcord_{digest(12, 'debit_card_order', account_id, user_id, option)}"
    days = f"{_DELIVERY_DAYS[option]} business days"
    order = {"order_id": key, "account_id": account_id, "user_id": user_id}
    order |= {"delivery_option": option, "card_design": style, "shipping_address": shipping_address}
    order |= {**fees, "total_fee": total, "order_date": TODAY, "expected_delivery": days}
    repeat = "Failed to create debit card order. Order may already exist."
    require(add(db, "debit_card_orders", key, order | {"status": "PENDING"}), repeat)
    charged = _charge(db, order, held) if total > 0 else "$0 (No additional charges)"
    return (
        f"Debit Card Order Confirmed\nOrder ID: {key}\n"
        f"Card ID: {_issue(db, account_id, user_id, style)}\nLinked Account: {account_id}\n"
        f"Delivery Option: {option}\nCard Design: {style}\nShipping Address: {shipping_address}\n"
        f"Expected Delivery: {days}\n\nNote: Card will arrive with status PENDING. Customer must "
        f"call to activate after receiving the card.\nTotal Fees: {charged}"
    )


def _funds(db: Database, account_id: Any, user_id: Any, fees: float) -> float:
    """The balance of an account that may have a new card."""
    account = get(db, "accounts", account_id, "Account")
    kind, status = account.get("class"), account.get("status")
    require(
        kind == "checking",
        "Debit cards can only be ordered for checking accounts. "
        f"Account '{account_id}' is a {kind} account.",
    )
    require(status == "OPEN", f"Account must be OPEN. Account '{account_id}' has status: {status}")
    owned(db, "accounts", account_id, "Account", user_id)
    try:
        held = float(str(account.get("current_holdings")).replace(",", ""))
    except ValueError:
        held = 0.0  # as published, even for a balance that another tool wrote with a `$`
    current = f"Current balance: ${held:.2f}"
    require(not held < 25, f"Account must have a minimum balance of $25. {current}")
    orders, cards = (
        [each.get("status") for each in where(db, table, "account_id", account_id).values()]
        for table in ("debit_card_orders", "debit_cards")
    )
    require(
        "PENDING" not in orders,
        f"There is already a pending debit card order for account '{account_id}'.",
    )
    require(
        "ACTIVE" not in cards,
        f"Account '{account_id}' already has an active debit card. "
        "Maximum 1 active card per checking account.",
    )
    require(not fees > held, f"Insufficient funds for fees. Total fees: ${fees:.2f}. {current}")
    return held


def _charge(db: Database, order: Json, held: float) -> str:
    account_id, total = order["account_id"], order["total_fee"]
    parts = [
        (label, format(order[f"{label.lower().replace(' ', '_')}_fee"], layout))
        for label, layout in (("Delivery", ""), ("Design", ""), ("Excess Replacement", ".0f"))
        if order[f"{label.lower().replace(' ', '_')}_fee"] > 0
    ]
    db.accounts.edit(account_id)["current_holdings"] = left = f"{held - total:.2f}"
    key = f"btxn_dcfee_{order['order_id'][-8:]}"
    description = "DEBIT CARD ORDER FEE - " + ", ".join(f"{label} ${fee}" for label, fee in parts)
    record = posted(key, account_id, description, -total, "debit_card_fee")
    add(db, "bank_account_transaction_history", key, record)
    listed = ", ".join(f"{label}: ${fee}" for label, fee in parts)
    return (
        f"${total:.2f} ({listed}) - CHARGED to account {account_id}\nNew Account Balance: ${left}"
    )


def _issue(db: Database, account_id: Any, user_id: Any, design: str) -> str:
    key = f"dbc_{digest(12, 'debit_card', account_id, user_id, TODAY)}"
    card = {
        "card_id": key,
        "account_id": account_id,
        "user_id": user_id,
        "cardholder_name": db.users.get(user_id, {}).get("name", "CARDHOLDER").upper(),
        "last_4_digits": digits(4, digest(8, "card_details", key, "last4")),
        "cvv": digits(3, digest(6, "card_details", key, "cvv")),
        "status": "PENDING",
        "issue_date": TODAY,
        "expiration_date": "11/30/2029",
        "card_design": design,
        "issue_reason": _issue_reason(where(db, "debit_cards", "account_id", account_id).values()),
    }
    add(db, "debit_cards", key, card)
    return key


def _issue_reason(earlier: Collection[Json]) -> str:
    closed = (card.get("closure_reason") for card in earlier if card.get("status") == "CLOSED")
    return _REISSUED_FOR.get(str(next(closed, "")), "first_card") if earlier else "new_account"


def _activate(db: Database, tool: str, given: Json) -> str:
    """Activate the card, and give the reason for which it was issued."""
    card_id = given["card_id"]
    needs(*given.values(), refusal=required("card_id, last_4_digits, expiration_date, cvv, pin"))
    require_good_pin(given["pin"])
    require_digits("CVV", given["cvv"], 3)
    require_digits("Last 4 digits", given["last_4_digits"], 4)
    card = debit_card(db, card_id)
    reason, status = card.get("issue_reason", "new_account"), card.get("status")
    right = _ACTIVATED_BY.get(reason, "unknown")
    require(
        right == tool,
        f"Wrong activation tool. This card has issue_reason='{reason}'. "
        f"Please use {right} instead of {tool}.",
    )
    require(status != "ACTIVE", f"Debit card '{card_id}' is already active.")
    require(
        status == "PENDING",
        f"Debit card '{card_id}' cannot be activated. Current status: {status}. "
        "Only PENDING cards can be activated.",
    )
    require_same_card(card, given["last_4_digits"])
    require_open_account(db, card, "activated")
    db.debit_cards.edit(card_id).update(status="ACTIVE", activated_date=TODAY)
    return str(reason)


def _retire_others(db: Database, card_id: str, why: str, *, grace: bool = False) -> str:
    """Retire the account's other active cards, and list them."""
    cards = where(db, "debit_cards", "account_id", db.debit_cards[card_id].get("account_id"))
    others = [key for key in cards if key != card_id and cards[key].get("status") == "ACTIVE"]
    status, day = (
        ("GRACE_PERIOD", "grace_period_ends") if grace else ("DEACTIVATED", "deactivated_date")
    )
    for key in others:
        db.debit_cards.edit(key).update({"status": status, day: TODAY, "deactivation_reason": why})
    return ", ".join(others)


@banking_tool
def activate_debit_card_8291(db: Database, **given: Any) -> str:
    _activate(db, "activate_debit_card_8291", given)
    others = _retire_others(db, given["card_id"], "New card activated")
    return lines(
        f"New Debit Card Activation Successful\nCard ID: {given['card_id']}\n{_ACTIVE}",
        "Your card is now ready to use at any ATM or point of sale terminal.",
        "For security, please sign the back of your card.",
        f"\nNote: Previous card(s) have been deactivated: {others}" if others else None,
    )


@banking_tool
def activate_debit_card_8292(db: Database, **given: Any) -> str:
    reason = _activate(db, "activate_debit_card_8292", given)
    others = _retire_others(db, given["card_id"], f"Replacement card activated ({reason})")
    return lines(
        f"Replacement Debit Card Activation Successful\nCard ID: {given['card_id']}",
        f"Replacement Reason: {title(reason)}\n{_ACTIVE}",
        "Your replacement card is now ready to use.\n\nIMPORTANT SECURITY REMINDERS:",
        "- Please review your recent transactions for any unauthorized charges",
        "- Report any suspicious activity immediately",
        "- Since fraud was suspected, we recommend changing your online banking password"
        if reason == "fraud"
        else None,
        f"\nPrevious card(s) have been deactivated for security: {others}" if others else None,
    )


@banking_tool
def activate_debit_card_8293(db: Database, **given: Any) -> str:
    reason = _activate(db, "activate_debit_card_8293", given)
    others = _retire_others(db, given["card_id"], f"Reissued card activated ({reason})", grace=True)
    return lines(
        f"Reissued Debit Card Activation Successful\nCard ID: {given['card_id']}",
        f"Reissue Reason: {title(reason)}\n{_ACTIVE}\nYour reissued card is now ready to use.",
        f"\nNote: Your previous card(s) ({others}) will remain active for 24 hours as a grace "
        "period.\nAfter 24 hours, the old card(s) will be automatically deactivated."
        if others
        else None,
        "\nReminder: If your card number changed, please update any recurring payments with your "
        "new card details."
        if reason in ("expired", "bank_reissue")
        else None,
    )
