"""Checking and savings accounts.

Whether a balance is stored with a `$` depends on the tool that wrote it, and the reward sees that.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from tausweep import Database
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.banking.tools.calls import (
    banking_tool,
    bullets,
    digest,
    executed,
    lines,
    needs,
    needs_one,
    number,
    one_of,
    require,
)
from tausweep_domains.tau3.banking.tools.credit_cards import missing
from tausweep_domains.tau3.banking.tools.records import (
    LIVE,
    TODAY,
    add,
    age,
    balance,
    get,
    listing,
    lookup,
    unless_empty,
    where,
)

_HISTORY = "bank_account_transaction_history"
_PERSONAL = ("checking", "personal_checking")
_EARLY_CLOSURE = {
    (kind, f"{level} Account"): (fee, days)
    for kind, levels, fee, days in (
        ("checking", ("Light Blue", "Light Green", "Green Fee-Free"), 15, 30),
        ("checking", ("Blue", "Green"), 25, 60),
        ("checking", ("Evergreen",), 50, 90),
        ("checking", ("Bluest",), 100, 180),
        ("savings", ("Bronze",), 20, 60),
        ("savings", ("Silver", "Silver Plus"), 35, 90),
        ("savings", ("Gold", "Gold Plus", "Gold Years"), 75, 180),
        ("savings", ("Platinum", "Platinum Plus", "Diamond Elite"), 150, 270),
    )
    for level in levels
}


def require_live(account: Json, account_id: Any, what: str = "Account") -> None:
    require(account.get("status") in LIVE, f"{what} '{account_id}' is not active.")


@banking_tool
def open_bank_account_4821(
    db: Database, user_id: Any, account_type: Any, account_class: Any
) -> str:
    needs(user_id, account_type, account_class)
    one_of("account_type", account_type, "checking savings business_checking business_savings")
    held = where(db, "accounts", "user_id", user_id).values()
    require(_may_open(account_type, held), "Account eligibility requirements not met.")
    key = digest(16, "account", user_id, account_type, account_class)
    record = {"account_id": key, "user_id": user_id, "account_type": account_type}
    record |= {"account_class": account_class, "current_holdings": "0.00", "status": "OPEN"}
    if not add(db, "accounts", key, record | {"date_opened": TODAY}):
        return f"Failed to open account: Account ID '{key}' may already exist."
    facts = {"Account ID": key, "User ID": user_id, "Account Type": account_type}
    facts |= {"Account Class": account_class, "Status": "OPEN", "Initial Balance": "$0.00"}
    return bullets("Bank account opened successfully!", facts | {"Date Opened": TODAY})


def _may_open(wanted: str, held: Collection[Json]) -> bool:
    def has(kinds: tuple[str, ...], days: int | None = None) -> bool:
        return any(
            each.get("account_type", each.get("class")) in kinds
            and each.get("status") in LIVE
            and (days is None or (age(each) or 0) >= days)
            for each in held
        )

    match wanted:
        case "savings":
            return has(_PERSONAL, 14)
        case "business_checking":
            return all(each.get("status") != "CLOSED" for each in held) and has(_PERSONAL)
        case "business_savings":
            return not any(balance(each) < 0 for each in held) and has(("business_checking",), 30)
    return True


@banking_tool
def close_bank_account_7392(
    db: Database,
    account_id: Any,
    reason: Any = "Customer requested closure",
    waive_early_closure_fee: Any = False,
) -> str:
    require(account_id, "Missing required parameter (account_id).")
    account, waived = get(db, "accounts", account_id, "Account"), waive_early_closure_fee
    require(account.get("status") != "CLOSED", f"Account '{account_id}' is already closed.")
    held = balance(account)
    fee, window = _EARLY_CLOSURE.get((account.get("class", ""), account.get("level", "")), (0, 0))
    if waived or not fee or (days := age(account)) is None or days >= window:
        fee = 0
    require(not (fee and held < fee), "Account unable to be closed.")
    require(
        held == fee, f"Account balance must be $0.00 before closing. Current balance: ${held:.2f}"
    )
    closed = {"status": "CLOSED", "date_closed": TODAY, "closure_reason": reason}
    db.accounts.edit(account_id).update(closed, early_closure_fee_waived=waived)
    facts = {"Account ID": account_id, "Account Type": account.get("account_type", "N/A")}
    facts |= {"Account Class": account.get("account_class", "N/A"), "Status": "CLOSED"}
    facts |= {"Date Closed": TODAY, "Reason": reason}
    facts |= {"Early Closure Fee Waived": "Yes" if waived else "No"}
    return bullets("Bank account closed successfully!", facts)


@banking_tool
def get_all_user_accounts_by_user_id_3847(db: Database, user_id: Any) -> str:
    needs_one("user_id", user_id)
    bank, cards = (lookup(db, t, "user_id", user_id) for t in ("accounts", "credit_card_accounts"))
    return lines(
        executed("User accounts retrieved successfully.", "get_all_user_accounts_by_user_id_3847"),
        f"Accounts for user {user_id}:\n\nBank Accounts:",
        unless_empty(bank, "  No bank accounts found."),
        "\nCredit Card Accounts:",
        unless_empty(cards, "  No credit card accounts found."),
    )


@banking_tool
def transfer_funds_between_bank_accounts_7291(
    db: Database, source_account_id: Any, destination_account_id: Any, amount: Any
) -> str:
    origin, target = source_account_id, destination_account_id
    refusal = missing("source_account_id", "destination_account_id", "amount")
    needs(origin, target, amount is not None, refusal=refusal)
    amount = number(amount, f"Invalid amount '{amount}'. Must be a number.")
    require(not amount <= 0, "Transfer amount must be positive.")
    require(origin != target, "Source and destination accounts cannot be the same.")
    source = get(db, "accounts", origin, "Source account")
    destination = get(db, "accounts", target, "Destination account")
    require_live(source, origin, "Source account")
    require_live(destination, target, "Destination account")
    held = balance(source)
    require(
        not held < amount,
        f"Insufficient funds. Source account balance is ${held:.2f}, "
        f"but transfer amount is ${amount:.2f}.",
    )
    left, raised = f"${held - amount:.2f}", f"${balance(destination) + amount:.2f}"
    db.accounts.edit(origin)["current_holdings"] = left
    db.accounts.edit(target)["current_holdings"] = raised
    facts = {"Amount": f"${amount:.2f}", "From": f"{origin} (new balance: {left})"}
    facts |= {"To": f"{target} (new balance: {raised})"}
    return bullets("Transfer completed successfully!", facts)


@banking_tool
def apply_checking_account_credit_5829(
    db: Database, account_id: Any, amount: Any, credit_type: Any
) -> str:
    return _credit(db, "checking", account_id, amount, credit_type)


@banking_tool
def apply_savings_account_credit_6831(
    db: Database, account_id: Any, amount: Any, credit_type: Any
) -> str:
    return _credit(db, "savings", account_id, amount, credit_type)


def _credit(db: Database, kind: str, account_id: Any, amount: Any, credit_type: Any) -> str:
    if kind == "checking":
        types, classes, sign = "rebate_credit fee_refund", ["checking"], "$"
        scope = "Credits can only be applied"
    else:
        types, classes, sign = (
            "interest_correction fee_refund goodwill_credit",
            ["saving", kind],
            "",
        )
        scope = "This tool only applies"
    needs(account_id, amount is not None, credit_type)
    amount = number(amount, "Invalid credit amount. Must be a number.")
    require(not amount <= 0, "Credit amount must be positive.")
    one_of("credit_type", credit_type, types)
    account = get(db, "accounts", account_id, "Account")
    require(
        account.get("class", "").lower() in classes,
        f"Account '{account_id}' is not a {kind} account. {scope} to {kind} accounts.",
    )
    require_live(account, account_id)
    held = balance(account)
    db.accounts.edit(account_id)["current_holdings"] = f"{sign}{held + amount:.2f}"
    key = f"txn_{digest(16, f'{kind}_credit', account_id, credit_type, amount, TODAY)}"
    description = f"{credit_type.upper().replace('_', ' ')} - CUSTOMER SERVICE"
    db[_HISTORY][key] = posted(key, account_id, description, amount, credit_type)
    facts = {"Transaction ID": key, "Account": account_id, "Credit Type": credit_type}
    return bullets("\nCredit applied successfully!", facts | moved("Amount", amount, held))


def posted(key: str, account_id: Any, description: str, amount: float, kind: str) -> Json:
    record = {"transaction_id": key, "account_id": account_id, "date": TODAY}
    return record | {"description": description, "amount": amount, "type": kind, "status": "posted"}


def moved(label: str, amount: float, held: float) -> Json:
    sums = {label: amount, "Previous Balance": held, "New Balance": held + amount}
    return {name: f"${value:.2f}" for name, value in sums.items()}


@banking_tool
def submit_interest_discrepancy_report_7294(
    db: Database,
    account_id: Any,
    user_id: Any,
    expected_apy: Any,
    actual_apy: Any,
    amount_difference: Any,
) -> str:
    given = expected_apy, actual_apy, amount_difference
    needs(account_id, user_id, *(each is not None for each in given))
    refusal = "expected_apy, actual_apy, and amount_difference must be numbers."
    expected, actual, difference = (number(each, refusal) for each in given)
    level = get(db, "accounts", account_id, "Account").get("level", "Unknown")
    name = get(db, "users", user_id, "User").get("name", "Unknown")
    key = f"IDR_{digest(16, 'interest_report', account_id, user_id, expected, actual, TODAY)}"
    facts = {"Report ID": key, "Account": f"{account_id} ({level})", "Customer": name}
    facts |= {"Expected APY": f"{expected}%", "Actual APY": f"{actual}%"}
    facts |= {"APY Difference": f"{round(expected - actual, 4)}%"}
    facts |= {"Amount Difference": f"${difference:.2f}", "Status": "PENDING_REVIEW"}
    return lines(
        bullets("\nInterest Discrepancy Report Submitted Successfully!", facts),
        "\nThe backend team will investigate this discrepancy and ensure correct APY calculations "
        "are applied going forward.",
    )


@banking_tool
def get_bank_account_transactions_9173(db: Database, account_id: Any) -> str:
    needs_one("account_id", account_id)
    get(db, "accounts", account_id, "Account")
    found = sorted(where(db, _HISTORY, "account_id", account_id).items(), key=_date, reverse=True)
    heading = "Bank account transactions retrieved successfully."
    return lines(
        executed(heading, "get_bank_account_transactions_9173"),
        f"Transactions for account {account_id}:",
        listing(_HISTORY, found) if found else "\nNo transactions found for this account.",
    )


def _date(entry: tuple[str, Json]) -> datetime:
    return _parsed_date(str(entry[1].get("date")))


@lru_cache(maxsize=1024)
def _parsed_date(text: str) -> datetime:
    for layout in ("%m/%d/%Y", "%m/%d/%Y %H:%M:%S"):
        with suppress(ValueError):
            return datetime.strptime(text, layout)
    return datetime.min
