"""The functions, bound to the published schemas."""

from dataclasses import replace
from functools import cache, partial

from tausweep import Tool
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.banking.source import read_json
from tausweep_domains.tau3.banking.tools import credit_limits, debit_orders, disputes, service  # noqa: F401
from tausweep_domains.tau3.banking.tools.calls import FUNCTIONS
from tausweep_domains.tau3.banking.tools.discovery import OWNERS, Discovery, answer, required_of
from tausweep_domains.tau3.toolkit import Toolkit

# The tools that call others are left out: such a call is a write only if it edits a record.
_WRITES = (
    *("change_user_email", "log_verification", "give_discoverable_user_tool"),
    *("apply_for_credit_card", "submit_referral", "submit_transaction"),
    "request_human_agent_transfer",
)


@cache
def tools() -> dict[str, list[Tool]]:
    """Each side's offered tools, and then its discoverable ones, which run if called by name."""
    offered = {
        "agent": read_json("tools.json")["no_knowledge"],
        "user": read_json("user_tools.json"),
    }
    entries = read_json("discoverable_tools.json")
    transfer, images = service.transfer_to_human_agents, disputes.get_atm_deposit_images_8473
    reasons = offered["agent"][0]["function"]["parameters"]["properties"]["reason"]["enum"]
    functions = FUNCTIONS | {
        transfer.__name__: partial(transfer, reasons),
        images.__name__: partial(images, read_json("deposit_images.json")),
    }
    functions = functions | Discovery(entries, functions).tools()
    writes = {*_WRITES, *(each["name"] for each in entries if each["kind"] == "write")}
    bound = {}
    for side, owner in OWNERS.items():
        hidden, kit = [_schema(each) for each in entries if each["by"] == side], Toolkit(owner)
        for schema in (*offered[side], *hidden):
            name = schema["function"]["name"]
            kit.add(Tool(partial(answer, functions[name]), writes=name in writes, published=schema))
        bound[side] = kit.bound_to(offered[side])
        bound[side] += (replace(tool, hidden=True) for tool in kit.bound_to(hidden))
    return bound


def _schema(entry: Json) -> Json:
    properties = {name: {"type": each["type"]} for name, each in entry["parameters"].items()}
    parameters = {"type": "object", "properties": properties, "required": required_of(entry)}
    return {"type": "function", "function": {"name": entry["name"], "parameters": parameters}}
