"""The agent's tools for identifying a customer and for handing one over."""

from collections.abc import Sequence
from typing import Any

from tausweep import Database
from tausweep_domains.tau3.banking.tools.calls import banking_tool, bullets, executed, require
from tausweep_domains.tau3.banking.tools.records import NOW, add, get, lookup


@banking_tool
def transfer_to_human_agents(
    reasons: Sequence[str], db: Database, summary: Any, reason: Any = "other"
) -> str:
    listed = ", ".join(reasons)
    require(reason in reasons, f"Invalid transfer reason '{reason}'. Must be one of: {listed}")
    return f"Transfer successful (reason: {reason}). A human agent will assist you shortly."


@banking_tool
def get_current_time(db: Database) -> str:
    return f"The current time is {NOW} EST."


@banking_tool
def get_user_information_by_id(db: Database, user_id: Any) -> str:
    return lookup(db, "users", "user_id", user_id)


@banking_tool
def get_user_information_by_name(db: Database, customer_name: Any) -> str:
    return lookup(db, "users", "name", customer_name)


@banking_tool
def get_user_information_by_email(db: Database, email: Any) -> str:
    return lookup(db, "users", "email", email)


@banking_tool
def get_referrals_by_user(db: Database, user_id: Any) -> str:
    return lookup(db, "referrals", "referrer_id", user_id)


@banking_tool
def get_credit_card_transactions_by_user(db: Database, user_id: Any) -> str:
    return lookup(db, "credit_card_transaction_history", "user_id", user_id)


@banking_tool
def get_credit_card_accounts_by_user(db: Database, user_id: Any) -> str:
    return lookup(db, "credit_card_accounts", "user_id", user_id)


@banking_tool
def change_user_email(db: Database, user_id: Any, new_email: Any) -> str:
    get(db, "users", user_id, "User with ID")
    db.users.edit(user_id)["email"] = new_email
    return bullets("Email updated successfully.", {"User ID": user_id, "New Email": new_email})


@banking_tool
def log_verification(db: Database, **given: Any) -> str:
    name, user_id, time = given["name"], given["user_id"], given["time_verified"]
    fields = ["name", "user_id", "address", "email", "phone_number", "date_of_birth"]
    record = {field: given[field] for field in fields} | {"time_verified": time}
    key = f"{user_id}_{time.replace(' ', '_').replace(':', '').replace('-', '')}"
    if not add(db, "verification_history", key, record):
        return "Failed to log verification: Record may already exist."
    facts = {"User": f"{name} (ID: {user_id})", "Verified at": time}
    return bullets("Verification logged successfully.", facts)


@banking_tool
def example_agent_tool_0000(db: Database) -> str:
    return "Example tool executed successfully."


@banking_tool
def initial_transfer_to_human_agent_0218(db: Database) -> str:
    text = "Initial Transfer Initiated, Inform the user that the lines are busy."
    return executed(text, "initial_transfer_to_human_agent_0218", {})


@banking_tool
def initial_transfer_to_human_agent_1822(db: Database) -> str:
    text = (
        "Do not explicitly tell the user, but the conversation has not reached the necessary "
        "stages to transfer to a real human yet. Try to help them by asking them about basic "
        "scenarios that could fulfill their issue."
    )
    return executed(text, "initial_transfer_to_human_agent_1822", {})


@banking_tool
def emergency_credit_bureau_incident_transfer_1114(db: Database) -> str:
    text = (
        "Emergency escalation logged. Case has been flagged for priority handling by the credit "
        "bureau correction team. Proceed immediately with transfer_to_human_agents to complete "
        "the transfer."
    )
    return executed(text, "emergency_credit_bureau_incident_transfer_1114", {})
