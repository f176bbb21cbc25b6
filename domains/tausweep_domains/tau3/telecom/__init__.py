"""τ³-telecom: the agent has the account, the customer has the phone, and both must act."""

from tausweep import Disguise, Domain
from tausweep_domains.tau3.edition import published_domain, read_text
from tausweep_domains.tau3.telecom import accounts, helpers, phone_tools, records
from tausweep_domains.tau3.telecom.sync import sync

_DISGUISE = Disguise(
    ids=(
        "customers",
        "lines",
        "bills",
        "devices",
        "plans",
        "imei",
        "account_number_last_4",
        "new_bill_id",
    ),
    names=("full_name",),
    emails=("email",),
    addresses=("street", "zip_code"),
    phones=("phone_number",),
)


def domain() -> Domain:
    return published_domain(
        "telecom",
        accounts.TOOLS,
        lambda: records.tables(read_text("telecom/db.toml"), read_text("telecom/user_db.toml")),
        policy=_policy("manual"),
        policies={"workflow": _policy("workflow")},
        user_tools=phone_tools.TOOLS,
        tasks_file="tasks.json.gz",
        sync=sync,
        helpers=helpers.HELPERS,
        disguise=_DISGUISE,
    )


def _policy(style: str) -> str:
    return (
        f"<main_policy>\n{read_text('telecom/main_policy.md')}\n</main_policy>\n"
        f"<tech_support_policy>\n{read_text(f'telecom/tech_support_{style}.md')}\n"
        "</tech_support_policy>"
    )
