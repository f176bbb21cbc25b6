"""Debit cards in use: closing, freezing, blocks, PINs and limits. No PIN is ever stored."""

import json
from typing import Any

from tausweep import Database
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.banking.tools.calls import (
    Refusal,
    banking_tool,
    lines,
    needs,
    needs_one,
    number,
    one_of,
    require,
    title,
)
from tausweep_domains.tau3.banking.tools.records import TODAY, age, get, where

_ATM_LIMITS = {
    **{"dark green account": 300, "light blue account": 400, "blue account": 500},
    **{"green fee-free account": 500, "green account": 600, "gold years account": 600},
    **{"evergreen account": 750, "purple account": 1000, "bluest account": 1500},
}
_PIN_USE = (
    "Customer can use the new PIN for ATM withdrawals and point-of-sale transactions.\n\n"
    "Security reminder: Never share your PIN with anyone."
)


def required(names: str) -> str:
    return f"Missing required parameters. Required: {names}."


def debit_card(db: Database, card_id: Any) -> Json:
    return get(db, "debit_cards", card_id, "Debit card")


def require_digits(what: str, text: Any, count: int) -> None:
    require(text.isdigit() and len(text) == count, f"{what} must be exactly {count} digits.")


def require_good_pin(pin: Any) -> None:
    require_digits("PIN", pin, 4)
    advice = "Please choose a more secure PIN."
    in_sequence = pin in "0123456789" or pin in "9876543210"
    require(not in_sequence, f"PIN cannot be sequential (e.g., 1234). {advice}")
    require(len(set(pin)) > 1, f"PIN cannot be all the same digit (e.g., 1111). {advice}")


def require_same_card(card: Json, last_4_digits: Any) -> None:
    refusal = "Card verification failed. The last 4 digits do not match our records."
    require(card.get("last_4_digits") == last_4_digits, refusal)


def require_open_account(db: Database, card: Json, done: str) -> None:
    key = card.get("account_id")
    require(
        key not in db.accounts or db.accounts[str(key)].get("status") == "OPEN",
        f"The linked checking account '{key}' is no longer open. Card cannot be {done}.",
    )


def _require_status(db: Database, card_id: Any, done: str, *allowed: str) -> Any:
    status = debit_card(db, card_id).get("status")
    require(
        status in allowed,
        f"Debit card '{card_id}' cannot be {done}. Current status: {status}. "
        f"Only {' or '.join(allowed)} cards can be {done}.",
    )
    return status


@banking_tool
def close_debit_card_4721(db: Database, card_id: Any, reason: Any) -> str:
    needs(card_id, reason, refusal=required("card_id, reason"))
    reason = reason.lower()
    one_of("reason", reason, "lost stolen fraud_suspected damaged no_longer_needed account_closing")
    status = _require_status(db, card_id, "closed", "ACTIVE", "PENDING")
    db.debit_cards.edit(card_id).update(status="CLOSED", closed_date=TODAY, closure_reason=reason)
    return lines(
        f"Debit Card Closed Successfully\nCard ID: {card_id}\nPrevious Status: {status}",
        f"New Status: CLOSED\nClosure Reason: {title(reason)}\nClosure Date: {TODAY}\n",
        "IMPORTANT: This card has been immediately deactivated for security.\n"
        "Any pending transactions may still be processed."
        if reason in ("lost", "stolen", "fraud_suspected")
        else None,
        "Please advise the customer to review recent transactions and file disputes for any "
        "unauthorized charges.\nAlso recommend changing their online banking password."
        if reason == "fraud_suspected"
        else None,
        "\nNote: This card cannot be reactivated. If the customer needs a new card, they can order "
        "one through the standard ordering process.\nAny recurring payments linked to this card "
        "will need to be updated with new payment information.",
    )


@banking_tool
def freeze_debit_card_3892(db: Database, card_id: Any) -> str:
    needs_one("card_id", card_id, ".")
    status = debit_card(db, card_id).get("status")
    require(status != "FROZEN", f"Debit card '{card_id}' is already frozen.")
    _require_status(db, card_id, "frozen", "ACTIVE")
    db.debit_cards.edit(card_id).update(status="FROZEN", frozen_date=TODAY)
    return (
        f"Debit Card Frozen Successfully\nCard ID: {card_id}\nStatus: FROZEN\n"
        f"Frozen Date: {TODAY}\n\nWhile frozen:\n- All new purchase transactions will be declined\n"
        "- Recurring payments and subscriptions will be declined\n"
        "- Pending transactions already authorized may still process\n\n"
        "To unfreeze, the customer can call customer service or use the mobile app.\n"
        "If the card is confirmed lost or stolen, recommend closing the card permanently instead."
    )


@banking_tool
def unfreeze_debit_card_3893(db: Database, card_id: Any) -> str:
    needs_one("card_id", card_id, ".")
    card = debit_card(db, card_id)
    require(card.get("status") != "ACTIVE", f"Debit card '{card_id}' is already active.")
    _require_status(db, card_id, "unfrozen", "FROZEN")
    require_open_account(db, card, "unfrozen")
    db.debit_cards.edit(card_id).update(status="ACTIVE", unfrozen_date=TODAY)
    return (
        f"Debit Card Unfrozen Successfully\nCard ID: {card_id}\nStatus: ACTIVE\n"
        f"Unfrozen Date: {TODAY}\n\nThe card is now active and ready to use immediately.\n"
        "All transactions will process normally."
    )


@banking_tool
def set_debit_card_recurring_block_7382(db: Database, card_id: Any, block_recurring: Any) -> str:
    needs_one("card_id", card_id)
    status = debit_card(db, card_id).get("status", "").upper()
    require(
        status == "ACTIVE",
        f"Cannot update recurring block settings for a card with status '{status}'. "
        "Card must be ACTIVE.",
    )
    db.debit_cards.edit(card_id)["recurring_blocked"] = block_recurring
    return lines(
        f"Recurring payments {'' if block_recurring else 'UN'}BLOCKED for debit card {card_id}.",
        "All recurring/subscription charges will be declined.\nOne-time purchases are not affected."
        if block_recurring
        else "Recurring/subscription charges will now be allowed.",
        "This change takes effect within 24 hours.",
    )


@banking_tool
def clear_debit_card_fraud_alert_4892(db: Database, card_id: Any, reason: Any) -> str:
    needs_one("card_id", card_id, ".")
    needs_one("reason", reason, ".")
    require(
        reason in ("customer_verified", "velocity_clear"),
        f"Invalid reason '{reason}'. Must be one of: customer_verified, velocity_clear",
    )
    card, lacks = debit_card(db, card_id), f"Debit card '{card_id}' does not have an active"
    cleared = f"Cleared Successfully\nCard ID: {card_id}\nCleared Date: {TODAY}\n"
    if reason == "velocity_clear":
        require(card.get("velocity_blocked"), f"{lacks} velocity block.")
        db.debit_cards.edit(card_id).update(velocity_blocked=False, velocity_cleared_date=TODAY)
        return (
            f"Velocity Block {cleared}\nThe card is now unblocked and ready for normal use.\n"
            "The velocity monitoring will continue - if the same unusual patterns recur,\n"
            "the card may be blocked again automatically."
        )
    require(card.get("fraud_alert_active"), f"{lacks} fraud alert.")
    require(
        card.get("alert_source") != "bank_initiated",
        "BANK_INITIATED_ALERT - This fraud alert was initiated by the bank's fraud detection "
        "system and cannot be cleared by customer service agents. Please transfer the customer to "
        "the security team using transfer_to_human_agents.",
    )
    db.debit_cards.edit(card_id).update(
        fraud_alert_active=False, alert_source=None, fraud_alert_cleared_date=TODAY
    )
    return (
        f"Fraud Alert {cleared}\nThe fraud alert has been removed from the card.\n"
        "All transactions will process normally.\n\n"
        "Remind the customer to review recent transactions and report any unauthorized charges."
    )


@banking_tool
def reset_debit_card_pin_6284(db: Database, card_id: Any, last_4_digits: Any, new_pin: Any) -> str:
    needs(card_id, last_4_digits, new_pin, refusal=required("card_id, last_4_digits, new_pin"))
    require_digits("Last 4 digits", last_4_digits, 4)
    require_good_pin(new_pin)
    require_same_card(debit_card(db, card_id), last_4_digits)
    heading = _set_pin(db, card_id, "reset", "reset")
    db.debit_cards.edit(card_id).update(pin_locked=False, pin_attempts_remaining=3)
    return lines(heading, "Your card has been unlocked and is ready to use.", _PIN_USE)


@banking_tool
def change_debit_card_pin_6285(db: Database, card_id: Any, current_pin: Any, new_pin: Any) -> str:
    needs(card_id, current_pin, new_pin, refusal=required("card_id, current_pin, new_pin"))
    require_digits("Current PIN", current_pin, 4)
    require_good_pin(new_pin)
    require(current_pin != new_pin, "New PIN must be different from current PIN.")
    return lines(_set_pin(db, card_id, "change", "changed"), _PIN_USE)


def _set_pin(db: Database, card_id: Any, verb: str, done: str) -> str:
    status = debit_card(db, card_id).get("status")
    require(
        status == "ACTIVE",
        f"Cannot {verb} PIN. Card status is {status}. Only ACTIVE cards can have their PIN {done}.",
    )
    db.debit_cards.edit(card_id)["pin_last_changed"] = TODAY
    return (
        f"Debit Card PIN {done.title()} Successfully\nCard ID: {card_id}\nPIN Changed: {TODAY}\n\n"
        "The new PIN is effective immediately."
    )


@banking_tool
def get_debit_cards_by_account_id_7823(db: Database, account_id: Any) -> str:
    require(account_id, "Missing required parameter 'account_id'.")
    kind = get(db, "accounts", account_id, "Account").get("class", "").lower()
    require(
        kind in ("checking", "business_checking"),
        f"Account '{account_id}' is not a checking account. "
        "Debit cards are only available for checking accounts.",
    )
    found = where(db, "debit_cards", "account_id", account_id)
    cards = [{"card_id": key} | card for key, card in found.items()]
    if not cards:
        return f"No debit cards found for account '{account_id}'."
    renamed = {"last_4_digits": "card_number_last_4"}
    renamed |= dict.fromkeys(("issue_date", "created_date"), "date_issued")
    for card in cards:
        for old, new in renamed.items():
            if old in card and new not in card:
                card[new] = card.pop(old)
    cards.sort(key=lambda card: card.get("date_issued") or "", reverse=True)
    return json.dumps(cards, indent=2)


@banking_tool
def request_temporary_debit_card_limit_increase_8374(
    db: Database, card_id: Any, limit_type: Any, new_limit: Any
) -> str:
    needs_one("card_id", card_id, ".")
    needs_one("limit_type", limit_type, ".")
    refusal = f"Invalid limit_type '{limit_type}'. Must be 'atm' or 'purchase'."
    require(limit_type in ("atm", "purchase"), refusal)
    needs_one("new_limit", new_limit is not None, ".")
    not_whole = f"new_limit must be an integer, got '{new_limit}'."
    new = number(new_limit, not_whole, lambda given: int(float(given)))
    require(new == float(new_limit), not_whole)
    require(new > 0, "new_limit must be a positive amount.")
    current = _raisable_limit(db, card_id, limit_type)
    most = int(current * 1.5)
    require(
        new <= most,
        f"Requested limit ${new} exceeds the maximum allowed temporary increase. "
        f"Maximum temporary limit is ${most} (150% of current ${current} limit).",
    )
    refusal = f"Requested limit ${new} is not higher than the current limit of ${current}."
    require(new > current, refusal)
    limit = f"{limit_type}_limit"
    card = db.debit_cards.edit(card_id)
    card |= {f"daily_{limit}": new, f"temporary_{limit}_increase": True}
    card |= {f"original_{limit}": current, f"temporary_{limit}_expires": TODAY}
    label = "ATM Withdrawal" if limit_type == "atm" else "Purchase"
    return (
        f"Temporary Daily {label} Limit Increase Granted Successfully\nCard ID: {card_id}\n"
        f"Previous Limit: ${current}\nNew Temporary Limit: ${new}\n"
        f"Increase Amount: ${new - current}\n\nImportant Information:\n"
        "- This temporary increase expires in 24 hours\n"
        f"- After expiration, the limit will revert to ${current}\n"
        "- Only one temporary increase is allowed per 24-hour period\n\n"
        "Note: If the customer is at a third-party (non-Rho-Bank) ATM, that ATM may have its own\n"
        "per-transaction or daily limits that Rho-Bank cannot override. The customer may need to\n"
        "use a Rho-Bank ATM or make multiple smaller withdrawals at third-party ATMs."
    )


def _raisable_limit(db: Database, card_id: Any, limit_type: str) -> Any:
    card = debit_card(db, card_id)
    require(
        card.get("status") == "ACTIVE",
        f"Debit card '{card_id}' is not active. Current status: {card.get('status')}. "
        "Only ACTIVE cards can have limit increases.",
    )
    key = card.get("account_id", "")
    require(key in db.accounts, f"Could not find linked account for debit card '{card_id}'.")
    account = db.accounts[key]
    status, days, level = account.get("status"), age(account), account.get("level", "")
    refusal = f"The linked account '{key}' is not in good standing. Account status: {status}."
    require(status == "OPEN", refusal)
    require(
        days is None or days >= 60,
        "Account must be at least 60 days old for a temporary limit increase. "
        f"Account age: {days} days.",
    )
    if (current := card.get(f"daily_{limit_type}_limit")) is not None:
        return current
    require(
        limit_type == "atm",
        "The card does not have a daily purchase limit configured. This may be a restricted "
        "account type where limits are set by account policy and cannot be modified.",
    )
    require(
        "light green" not in level.lower(),
        "Light Green Account (teen checking) cards have policy-based limits that cannot be "
        "modified. The daily ATM withdrawal limit of $150 is fixed by account policy for safety "
        "reasons. The customer may request the parent/guardian to withdraw cash from their own "
        "account if needed.",
    )
    if level.lower() not in _ATM_LIMITS:
        raise Refusal(
            f"Could not determine the default ATM limit for account type '{level}'. "
            "Please verify the account type."
        )
    return _ATM_LIMITS[level.lower()]
