"""Disputed transactions, and the evidence for them."""

from typing import Any

from tausweep import Database
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.banking.tools.calls import (
    banking_tool,
    digest,
    executed,
    lines,
    needs,
    needs_one,
    one_of,
    require,
    title,
)
from tausweep_domains.tau3.banking.tools.records import TODAY, add, get, history

_REPEAT = "Dispute may have already been filed for this transaction."
_FRAUD = ("unauthorized_transaction", "card_present_fraud", "card_not_present_fraud")
_CREDIT_FIELDS = (
    *("transaction_id", "user_id", "card_action", "card_last_4_digits", "full_name", "phone"),
    *("email", "address", "contacted_merchant", "purchase_date", "issue_noticed_date"),
    *("dispute_reason", "resolution_requested", "partial_refund_amount"),
    "eligible_for_provisional_credit",
)
_DEBIT_FIELDS = (
    *("transaction_id", "account_id", "card_id", "user_id", "dispute_category"),
    *("transaction_date", "discovery_date", "disputed_amount", "transaction_type"),
    *("card_in_possession", "pin_compromised", "contacted_merchant", "police_report_filed"),
    *("written_statement_provided", "provisional_credit_eligible"),
)
_DEBIT_BOOLEANS = (
    *("card_in_possession", "contacted_merchant", "police_report_filed"),
    "written_statement_provided",
)
_DEBIT_CHOICES = {
    "dispute_category": (
        "unauthorized_transaction atm_cash_discrepancy atm_deposit_not_credited duplicate_charge "
        "incorrect_amount goods_services_not_received recurring_charge_after_cancellation "
        "card_present_fraud card_not_present_fraud"
    ),
    "transaction_type": (
        "pin_purchase signature_purchase online_purchase atm_withdrawal atm_deposit "
        "recurring_payment person_to_person"
    ),
    "pin_compromised": "yes_shared yes_observed no unknown",
    "card_action": "keep_active freeze_pending_investigation close_and_reissue",
}


def dispute_id(user_id: Any, transaction_id: Any) -> str:
    return f"dsp_{digest(12, 'dispute', user_id, transaction_id)}"


@banking_tool
def file_credit_card_transaction_dispute_4829(db: Database, **given: Any) -> str:
    needs(given["transaction_id"], given["user_id"])
    reason, resolution = given["dispute_reason"], given["resolution_requested"]
    refund, eligible = given.get("partial_refund_amount"), given["eligible_for_provisional_credit"]
    one_of("card_action", given["card_action"], "keep_active cancel_and_reissue")
    reasons = (
        "unauthorized_fraudulent_charge duplicate_charge incorrect_amount "
        "goods_services_not_received goods_services_not_as_described "
        "canceled_subscription_still_charging refund_never_processed"
    )
    one_of("dispute_reason", reason, reasons)
    one_of("resolution_requested", resolution, "full_refund partial_refund")
    require(
        resolution != "partial_refund" or refund is not None,
        "partial_refund_amount is required when resolution_requested is 'partial_refund'.",
    )
    key = dispute_id(given["user_id"], given["transaction_id"])
    record = {"dispute_id": key} | {field: given.get(field) for field in _CREDIT_FIELDS}
    record |= {"provisional_credit_given": eligible, "submitted_at": TODAY, "status": "SUBMITTED"}
    require(add(db, "transaction_disputes", key, record), _REPEAT)
    heading = (
        "Credit card transaction dispute filed successfully. A case has been opened and will be "
        "reviewed within 10 business days."
    )
    return lines(
        executed(heading, "file_credit_card_transaction_dispute_4829"),
        f"Dispute ID: {key}\nTransaction: {given['transaction_id']}",
        f"Reason: {title(reason)}\nResolution Requested: {title(resolution)}",
        f"Partial Refund Amount: ${refund:.2f}" if refund else None,
        "Provisional Credit: ELIGIBLE - Credit will be applied within 2 business days."
        if eligible
        else "Provisional Credit: Not eligible at this time.",
    )


@banking_tool
def file_debit_card_transaction_dispute_6281(db: Database, **given: Any) -> str:
    needs(*(given[field] for field in (*_DEBIT_FIELDS[:9], *_DEBIT_CHOICES)))
    liability = given["customer_max_liability_amount"]
    require(liability is not None, "customer_max_liability_amount is required.")
    require(
        all(given[field] is not None for field in _DEBIT_BOOLEANS),
        "card_in_possession, contacted_merchant, police_report_filed, and "
        "written_statement_provided are required boolean fields.",
    )
    for field, choices in _DEBIT_CHOICES.items():
        one_of(field, given[field], choices)
    amount, eligible = given["disputed_amount"], given["provisional_credit_eligible"]
    require(not amount <= 0, "disputed_amount must be a positive number.")
    key = dispute_id(given["user_id"], given["transaction_id"])
    fraud, shared = given["dispute_category"] in _FRAUD, given["pin_compromised"] == "yes_shared"
    record = {
        "dispute_id": key,
        **{field: given[field] for field in _DEBIT_FIELDS},
        "provisional_credit_issued": eligible,
        "provisional_credit_amount": amount if eligible else None,
        "customer_max_liability_amount": liability,
        "card_action": given["card_action"],
        "is_fraud_category": fraud,
        "pin_shared_voluntarily": shared,
        "submitted_at": TODAY,
        "status": "OPEN",
    }
    require(add(db, "debit_card_disputes", key, record), _REPEAT)
    credit = (
        f"ISSUED - ${amount:.2f} credited within 10 business days per Regulation E."
        if eligible
        else "Not eligible - see Debit Card Provisional Credit Guidelines for details."
    )
    return lines(
        f"Dispute ID: {key}\nTransaction: {given['transaction_id']}",
        f"Account: {given['account_id']}\nCategory: {title(given['dispute_category'])}",
        f"Disputed Amount: ${amount:.2f}\nCard Action: {title(given['card_action'])}",
        f"Provisional Credit: {credit}",
        "WARNING: Customer indicated PIN was shared voluntarily. This may affect liability "
        "determination."
        if shared
        else None,
        "RECOMMENDATION: For fraud disputes over $500, filing a police report is recommended."
        if fraud and amount > 500 and not given["police_report_filed"]
        else None,
    )


@banking_tool
def get_user_dispute_history_7291(db: Database, user_id: Any) -> str:
    words = (
        "User transaction dispute history retrieved successfully.",
        "Transaction dispute history for user",
        "No transaction disputes found for this user.",
    )
    name = "get_user_dispute_history_7291"
    return history(db, name, "transaction_disputes", "user_id", user_id, words=words)


@banking_tool
def get_debit_dispute_status_7483(db: Database, user_id: Any) -> str:
    words = (
        "Debit card dispute history retrieved successfully.",
        "Debit card dispute history for user",
        "No debit card disputes found for this user.",
    )
    name = "get_debit_dispute_status_7483"
    return history(db, name, "debit_card_disputes", "user_id", user_id, words=words)


@banking_tool
def get_atm_deposit_images_8473(images: Json, db: Database, transaction_id: Any) -> str:
    needs_one("transaction_id", transaction_id)
    deposit = get(db, "bank_account_transaction_history", transaction_id, "Transaction")
    require(
        deposit.get("type") == "atm_deposit",
        f"Transaction '{transaction_id}' is not an ATM deposit. This tool only works for ATM "
        "deposit transactions.",
    )
    description = deposit.get("description", "")
    require(
        "RHO-BANK" in description.upper() or "RHOBANK" in description.upper(),
        f"Transaction '{transaction_id}' is from a third-party ATM. Deposit images are only "
        "available for Rho-Bank ATM deposits. For third-party ATM disputes, a chargeback request "
        "must be submitted to the ATM network.",
    )
    image = images.get(transaction_id)
    head = lines(
        f"ATM Deposit Image Retrieval Results\n{'=' * 37}\nTransaction ID: {transaction_id}",
        f"ATM: {image['atm_id'] if image else description}",
        f"Deposit Date: {deposit.get('date', 'Unknown')}",
    )
    if image:
        notes = f"--- VERIFICATION NOTES ---\n{image['verification_notes']}"
        return f"{head}\n\n{image['envelope_contents']}\n\n{notes}\n"
    return (
        f"{head}\nAmount Recorded: ${abs(deposit.get('amount', 0)):.2f}\n\n"
        "--- IMAGE STATUS ---\nStatus: IMAGES NOT AVAILABLE\n"
        "Reason: Deposit images for this transaction have either expired (older than 90 days) or "
        "were not captured by the ATM system.\n\n"
        "For deposits without available images, the dispute will proceed based on customer "
        "statement and ATM journal records only. Investigation timeline may be extended.\n"
    )
