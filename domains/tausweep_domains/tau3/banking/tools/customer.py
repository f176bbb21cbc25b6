"""The customer's own tools. Four of them work only once the agent has given them."""

import json
from typing import Any

from tausweep import Database
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.banking.tools.accounts import moved, require_live
from tausweep_domains.tau3.banking.tools.calls import (
    banking_tool,
    bullets,
    digest,
    digits,
    executed,
    lines,
    number,
    require,
)
from tausweep_domains.tau3.banking.tools.credit_cards import transaction_id as purchase_id
from tausweep_domains.tau3.banking.tools.disputes import dispute_id
from tausweep_domains.tau3.banking.tools.records import (
    TODAY,
    add,
    balance,
    get,
    require_credit_card,
    where,
)

CALLS = "user_discoverable_tool_calls"

# Points per dollar by category. None stands for the other categories, which otherwise earn 1.
_RATES: dict[str, dict[str | None, float]] = {
    "Bronze Rewards Card": {},
    "Silver Rewards Card": {"Travel": 4.0, "Software": 4.0},
    "Gold Rewards Card": {None: 2.5},
    "Platinum Rewards Card": {None: 10.0},
    "Business Bronze Rewards Card": {},
    "Business Silver Rewards Card": {"Travel": 10.0, "Software": 10.0},
    "Green Rewards Card": {"Sustainable": 3.0},
    "Business Gold Rewards Card": {"Operations": 2.5},
    "Business Platinum Rewards Card": {"Travel": 4.0, "Software": 4.0, "Media": 4.0, None: 1.5},
    "Silver Zoom Card": {"Transportation": 3.0},
    "Diamond Elite Card": {None: 5.0},
    "EcoCard": {"Green": 5.0},
    "Crypto-Cash Back": {None: 2.0},
}


def _taken(what: str, key: str) -> str:
    return f"Failed to submit {what}: Record ID '{key}' may already exist."


@banking_tool
def apply_for_credit_card(
    db: Database,
    card_type: Any,
    customer_name: Any,
    annual_income: Any,
    rho_bank_subscription: Any = False,
) -> str:
    listed = sorted(_RATES)
    require(card_type in listed, f"Invalid card_type '{card_type}'. Must be one of: {listed}")
    income = number(annual_income, "Invalid annual_income. Must be a number.")
    key = digest(16, "credit_card", card_type, customer_name, income, rho_bank_subscription)
    record = {"application_id": key, "card_type": card_type, "customer_name": customer_name}
    record |= {"annual_income": income, "rho_bank_subscription": rho_bank_subscription}
    if not add(db, "credit_card_applications", key, record | {"status": "PENDING", "date": TODAY}):
        return _taken("application", key)
    return (
        "Credit card application submitted:\nYour application has been successfully submitted. "
        "You will receive a decision within 5-7 business days via email."
    )


def _refer(db: Database, key: str, user_id: Any, account_type: Any) -> bool:
    record = {"referral_id": key, "referrer_id": user_id, "referred_account_type": account_type}
    return add(db, "referrals", key, record | {"referral_status": "NO_PROGRESS", "date": TODAY})


@banking_tool
def submit_referral(db: Database, user_id: Any, account_type: Any) -> str:
    # Joined here, so that a part that is not text raises.
    key = digest(16, ":".join(["referral", user_id, account_type]))
    if not _refer(db, key, user_id, account_type):
        return _taken("referral", key)
    facts = {"Referral ID": key, "Referrer ID": user_id, "Account Type": account_type}
    facts |= {"Status": "NO_PROGRESS", "Date": TODAY}
    return lines(
        bullets("Referral request submitted successfully!", facts),
        "\nShare your referral ID with the person you're referring. They will need to use this "
        "when applying for their account.",
    )


@banking_tool
def submit_transaction(
    db: Database,
    user_id: Any,
    credit_card_type: Any,
    merchant_name: Any,
    amount: Any,
    category: Any,
) -> str:
    card = credit_card_type
    require(card in _RATES, f"Unknown credit card type '{card}'. Available types: {list(_RATES)}")
    key = purchase_id(user_id, card, merchant_name, amount, category)
    rate = _RATES[card].get(category, _RATES[card].get(None, 1.0))
    points = f"{int(amount * rate)} points"
    record = {"transaction_id": key, "user_id": user_id, "credit_card_type": card}
    record |= {"merchant_name": merchant_name, "transaction_amount": f"${amount:.2f}"}
    record |= {"transaction_date": TODAY, "category": category, "status": "COMPLETED"}
    if not add(db, "credit_card_transaction_history", key, record | {"rewards_earned": points}):
        return _taken("transaction", key)
    facts = {"Transaction ID": key, "User ID": user_id, "Card Type": card}
    facts |= {"Merchant": merchant_name, "Amount": f"${amount:.2f}", "Category": category}
    facts |= {"Date": TODAY, "Rewards Earned": f"{points} ({rate}% cashback rate)"}
    return bullets("Transaction submitted successfully!", facts) + "\n"


@banking_tool
def request_human_agent_transfer(db: Database) -> str:
    count = len(db.human_transfer_requests) + 1
    key = f"transfer_request_{count}"
    record = {"request_id": key, "request_number": count, "requested_at": TODAY}
    add(db, "human_transfer_requests", key, record | {"status": "PENDING"})
    return f"Transfer request #{count} submitted.\nThe agent will process your request."


def call_id(name: str, arguments: Json) -> str:
    return digest(16, "user_discoverable_tool_call", name, json.dumps(arguments, sort_keys=True))


def _use(db: Database, name: str, heading: str, **arguments: Any) -> str:
    """Record the call of a tool that was given, before any other check, and head its result."""
    require(
        where(db, "user_discoverable_tools", "tool_name", name),
        f"Tool '{name}' has not been given to you by the agent. The agent must first use "
        "`give_discoverable_user_tool` to give this tool to you.",
    )
    record = {"tool_name": name, "arguments": arguments, "called_at": TODAY, "status": "CALLED"}
    add(db, CALLS, call_id(name, arguments), record)
    return executed(heading, name, arguments)


@banking_tool
def submit_cash_back_dispute_0589(db: Database, user_id: Any, transaction_id: Any) -> str:
    heading = "Cash back dispute submitted successfully. Your case has been queued for review."
    given = {"user_id": user_id, "transaction_id": transaction_id}
    done = _use(db, "submit_cash_back_dispute_0589", heading, **given)
    key = dispute_id(user_id, transaction_id)
    record = {"dispute_id": key, **given, "submitted_at": TODAY, "status": "SUBMITTED"}
    outcome = "Your dispute has been queued for review."
    if db.task_config.get("dispute_settings", {}).get("auto_resolve_disputes"):
        record |= {"status": "RESOLVED", "resolution": "APPROVED"}
        outcome = "The dispute has been reviewed and approved. "
        outcome += "The transaction rewards need to be updated."
    if not add(db, "cash_back_disputes", key, record):
        return f"{done}\nNote: Dispute may have already been submitted for this transaction."
    return f"{done}\nDispute ID: {key}\nStatus: {record['status']} - {outcome}"


@banking_tool
def get_referral_link(db: Database, user_id: Any, card_name: Any) -> str:
    heading = (
        "Referral link generated successfully. Share this link with the person you want to refer."
    )
    done = _use(db, "get_referral_link", heading, user_id=user_id, card_name=card_name)
    key = digest(16, "referral_link", user_id, card_name)
    if not _refer(db, key, user_id, card_name):
        return f"{done}\nNote: A referral link for this card may have already been generated."
    return f"{done}\nReferral ID: {key}\nReferral link: https://rhobank.com/refer/{key}"


@banking_tool
def get_card_last_4_digits(db: Database, credit_card_account_id: Any) -> str:
    card, heading = credit_card_account_id, "Card information retrieved successfully."
    done = _use(db, "get_card_last_4_digits", heading, credit_card_account_id=card)
    require_credit_card(db, card)
    return f"{done}\nLast 4 digits of card: {digits(4, digest(64, 'card_last4', card))}"


@banking_tool
def deposit_check_3847(db: Database, account_id: Any, check_amount: Any) -> str:
    heading = (
        "Check deposited successfully. Funds will be available according to your account's "
        "deposit policy."
    )
    done = _use(db, "deposit_check_3847", heading, account_id=account_id, check_amount=check_amount)
    amount = number(check_amount, f"Invalid check amount '{check_amount}'. Must be a number.")
    require(not amount <= 0, "Check amount must be positive.")
    account = get(db, "accounts", account_id, "Account")
    require_live(account, account_id)
    held = balance(account)
    db.accounts.edit(account_id)["current_holdings"] = f"${held + amount:.2f}"
    facts = {"Account": account_id} | moved("Check Amount", amount, held)
    return lines(done, bullets("Check deposit processed!", facts))
