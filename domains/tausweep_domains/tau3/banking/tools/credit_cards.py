"""Credit cards: rewards, replacements, credits, payments and closure."""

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
    number,
    one_of,
    require,
    title,
)
from tausweep_domains.tau3.banking.tools.records import (
    TODAY,
    add,
    amount_or_zero,
    balance,
    get,
    history,
    require_credit_card,
)

CARD = "credit_card_account_id"


def owned(db: Database, table: str, key: Any, what: str, user_id: Any) -> Json:
    record = get(db, table, key, what)
    require(
        record.get("user_id") == user_id, f"{what} '{key}' does not belong to user '{user_id}'."
    )
    return record


def missing(*names: str) -> str:
    return f"Missing required parameters ({', '.join(names)})."


@banking_tool
def update_transaction_rewards_3847(
    db: Database, transaction_id: Any, new_rewards_earned: Any
) -> str:
    needs(transaction_id, new_rewards_earned)
    get(db, "credit_card_transaction_history", transaction_id, "Transaction")
    db.credit_card_transaction_history.edit(transaction_id)["rewards_earned"] = new_rewards_earned
    given = {"transaction_id": transaction_id, "new_rewards_earned": new_rewards_earned}
    facts = {"Transaction ID": transaction_id, "New Rewards": new_rewards_earned}
    heading = "Transaction rewards updated successfully."
    return lines(
        executed(heading, "update_transaction_rewards_3847", given),
        bullets("Transaction updated:", facts),
    )


@banking_tool
def order_replacement_credit_card_7291(
    db: Database,
    credit_card_account_id: Any,
    user_id: Any,
    shipping_address: Any,
    reason: Any,
    expedited_shipping: Any = False,
) -> str:
    card = credit_card_account_id
    refusal = missing(CARD, "user_id", "shipping_address", "reason")
    needs(card, user_id, shipping_address, reason, refusal=refusal)
    one_of("reason", reason, "fraud_suspected lost stolen damaged expired other")
    require_credit_card(db, card)
    key = f"ccord_{digest(12, 'credit_card_order', card, user_id, reason)}"
    record = {"order_id": key, CARD: card, "user_id": user_id, "shipping_address": shipping_address}
    record |= {"reason": reason, "expedited_shipping": expedited_shipping, "order_date": TODAY}
    record |= {"status": "ORDERED", "old_card_cancelled": True}
    repeat = "Order may have already been placed for this card replacement."
    require(add(db, "credit_card_orders", key, record), repeat)
    if card in db.credit_card_accounts:
        db.credit_card_accounts.edit(card).update(status="CLOSED", closed_date=TODAY)
    method, days = ("Expedited", "2-3") if expedited_shipping else ("Standard", "7-10")
    return (
        f"Order ID: {key}\nCard Account: {card}\nReason: {title(reason)}\n"
        f"Shipping Address: {shipping_address}\nShipping Method: {method}\n"
        f"Expected Delivery: {days} business days\n\n"
        "The old card has been cancelled for security. The new card will have the same account "
        "number but a new card number and CVV."
    )


@banking_tool
def get_pending_replacement_orders_5765(db: Database, credit_card_account_id: Any) -> str:
    words = (
        "Pending replacement orders check completed.",
        "Replacement orders for credit card account",
        "No pending replacement orders found for this credit card account.",
    )
    name = "get_pending_replacement_orders_5765"
    return history(db, name, "credit_card_orders", CARD, credit_card_account_id, words=words)


@banking_tool
def log_credit_card_closure_reason_4521(
    db: Database, credit_card_account_id: Any, user_id: Any, closure_reason: Any
) -> str:
    card = credit_card_account_id
    needs(card, user_id, closure_reason)
    reasons = (
        "annual_fee not_using_card found_better_card unhappy_with_rewards simplifying_finances "
        "negative_experience other"
    )
    one_of("closure_reason", closure_reason, reasons)
    key = f"clsr_{digest(12, 'closure_reason', card, user_id)}"
    given = {CARD: card, "user_id": user_id, "closure_reason": closure_reason}
    record = {"record_id": key, **given, "logged_at": TODAY, "status": "LOGGED"}
    add(db, "credit_card_closure_reasons", key, record)
    heading = "Closure reason logged successfully."
    return lines(
        executed(heading, "log_credit_card_closure_reason_4521", given),
        f"Closure reason '{closure_reason}' logged for account {card}.",
    )


@banking_tool
def get_closure_reason_history_8293(db: Database, credit_card_account_id: Any) -> str:
    words = (
        "Closure reason history retrieved successfully.",
        "Closure reason history for credit card account",
        "No closure reason records found for this credit card account.",
    )
    name, table = "get_closure_reason_history_8293", "credit_card_closure_reasons"
    return history(db, name, table, CARD, credit_card_account_id, words=words)


@banking_tool
def apply_statement_credit_8472(
    db: Database, user_id: Any, credit_card_account_id: Any, amount: Any, reason: Any
) -> str:
    card, refusal = credit_card_account_id, missing("user_id", CARD, "amount", "reason")
    needs(user_id, card, amount is not None, reason, refusal=refusal)
    require(not amount <= 0, "Credit amount must be positive.")
    reasons = (
        "goodwill_adjustment promotional_credit annual_fee_reversal late_fee_reversal "
        "interest_charge_reversal dispute_resolution price_match retention_offer "
        "error_correction other"
    )
    one_of("reason", reason, reasons)
    require_credit_card(db, card)
    key = transaction_id(user_id, "STATEMENT_CREDIT", reason, amount, "Statement Credit")
    record = {"transaction_id": key, "user_id": user_id, CARD: card, "credit_card_type": "N/A"}
    record |= {
        "merchant_name": "Rho-Bank Statement Credit",
        "transaction_amount": f"-${amount:.2f}",
    }
    record |= {"transaction_date": TODAY, "category": "Statement Credit", "status": "COMPLETED"}
    record |= {"rewards_earned": "0 points", "credit_reason": reason}
    repeat = f"Failed to apply statement credit. Transaction ID '{key}' may already exist."
    require(add(db, "credit_card_transaction_history", key, record), repeat)
    facts = {"Transaction ID": key, "User ID": user_id, "Account": card}
    facts |= {"Credit Amount": f"${amount:.2f}", "Reason": title(reason), "Date": TODAY}
    heading = executed("Statement credit applied successfully.", "apply_statement_credit_8472")
    return bullets(heading, facts)


def transaction_id(user_id: Any, card_type: Any, merchant: Any, amount: Any, category: Any) -> str:
    # Joined here, so that a part that is not text raises.
    text = ":".join(["transaction", user_id, card_type, merchant, f"{amount:.2f}", category])
    return f"txn_{digest(12, text)}"


@banking_tool
def apply_credit_card_account_flag_6147(
    db: Database,
    credit_card_account_id: Any,
    user_id: Any,
    flag_type: Any,
    expiration_date: Any,
    reason: Any,
) -> str:
    card = credit_card_account_id
    refusal = missing(CARD, "user_id", "flag_type", "expiration_date", "reason")
    needs(card, user_id, flag_type, expiration_date, reason, refusal=refusal)
    one_of("flag_type", flag_type, "annual_fee_waived promotional_apr rewards_bonus other")
    one_of("reason", reason, "retention_offer loyalty_benefit promotional error_correction other")
    require_credit_card(db, card)
    key = f"ccflag_{digest(12, 'account_flag', card, flag_type, expiration_date)}"
    record = {"flag_id": key, CARD: card, "user_id": user_id, "flag_type": flag_type}
    record |= {"effective_date": TODAY, "expiration_date": expiration_date, "reason": reason}
    record |= {"applied_at": TODAY, "status": "ACTIVE"}
    repeat = f"Failed to apply account flag. Flag ID '{key}' may already exist."
    require(add(db, "credit_card_account_flags", key, record), repeat)
    facts = {"Flag ID": key, "Account": card, "User ID": user_id, "Flag Type": title(flag_type)}
    facts |= {"Effective Date": TODAY, "Expiration Date": expiration_date, "Reason": title(reason)}
    return bullets("Account flag applied successfully!", facts)


@banking_tool
def close_credit_card_account_7834(db: Database, credit_card_account_id: Any, user_id: Any) -> str:
    card = credit_card_account_id
    needs(card, user_id, refusal=missing(CARD, "user_id"))
    require_credit_card(db, card)
    require(card in db.credit_card_accounts, f"Failed to close credit card account '{card}'.")
    db.credit_card_accounts.edit(card).update(status="CLOSED", closed_date=TODAY, closed_by=user_id)
    heading, given = "Credit card account closed successfully.", {CARD: card, "user_id": user_id}
    done = executed(heading, "close_credit_card_account_7834", given)
    return f"{done}\nAccount {card} has been closed."


@banking_tool
def pay_credit_card_from_checking_9182(
    db: Database, user_id: Any, checking_account_id: Any, credit_card_account_id: Any, amount: Any
) -> str:
    source, card = checking_account_id, credit_card_account_id
    refusal = missing("user_id", "checking_account_id", CARD, "amount")
    needs(user_id, source, card, amount is not None, refusal=refusal)
    amount = number(amount, "Invalid payment amount. Must be a positive number.")
    require(not amount <= 0, "Payment amount must be a positive number.")
    checking = owned(db, "accounts", source, "Checking account", user_id)
    require(checking.get("class") == "checking", f"Account '{source}' is not a checking account.")
    held = balance(checking)
    require(
        not held < amount,
        f"Insufficient funds in checking account. Available balance: ${held:.2f}, "
        f"requested payment: ${amount:.2f}.",
    )
    account = owned(db, "credit_card_accounts", card, "Credit card account", user_id)
    owed = amount_or_zero(str(account.get("current_balance")))
    require(
        not amount > owed,
        f"Payment amount (${amount:.2f}) exceeds credit card balance (${owed:.2f}). "
        "Please specify an amount up to the outstanding balance.",
    )
    db.accounts.edit(source)["current_holdings"] = left = f"{held - amount:.2f}"
    db.credit_card_accounts.edit(card)["current_balance"] = due = f"${owed - amount:.2f}"
    facts = {"Payment Amount": f"${amount:.2f}", "From Checking Account": source}
    facts |= {"To Credit Card Account": card, "New Checking Balance": f"${left}"}
    done = bullets("Payment processed successfully!", facts | {"New Credit Card Balance": due})
    return f"{done}\nThe payment has been applied immediately."
