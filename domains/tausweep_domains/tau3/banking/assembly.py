"""The domain, before a retrieval configuration gives it a policy and tools for searching."""

import json
from functools import cache

from tausweep import Domain, Task
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3 import edition
from tausweep_domains.tau3.banking import initial_state
from tausweep_domains.tau3.banking.source import CHECKSUMS, read_json
from tausweep_domains.tau3.banking.tools import binding, discovery
from tausweep_domains.tau3.leaderboard.entries import leaderboard
from tausweep_domains.tau3.rules import RULES
from tausweep_domains.tau3.source import SOURCE as EDITION
from tausweep_domains.tau3.tasks import read_task, read_tasks

_EMPTY_TABLES = (
    *("agent_discoverable_tools", "user_discoverable_tools", "user_discoverable_tool_calls"),
    *("human_transfer_requests", "debit_card_disputes", "task_config"),
)


def banking() -> Domain:
    judge, tools = edition.judge_prompts(), binding.tools()
    without_tools = edition.system_prompts(with_user_tools=False)["user.system"]
    provenance = EDITION.provenance | {"leaderboard": leaderboard("banking")}
    provenance["checksums"] |= CHECKSUMS
    domain: Domain = Domain(
        name="tau3-banking",
        policy="",
        tools=tools["agent"],
        user_tools=tools["user"],
        helpers=initial_state.helpers([tool.name for tool in tools["user"]]),
        offers=initial_state.offered,
        prepare=discovery.prepare,
        settle=discovery.settle,
        data=_tables,
        tasks={"base": _tasks},
        rules=RULES,
        prompts=edition.system_prompts(with_user_tools=True)
        | {"user.system_without_tools": without_tools}
        | judge,
        read_tasks=lambda parsed: read_tasks(domain, parsed),
        provenance=provenance | {"judge_prompts": "published" if judge else "default"},
    )
    return domain


@cache
def _tables() -> Json:
    tables = {name: table["data"] for name, table in read_json("db.json.gz").items()}
    return tables | {name: {} for name in _EMPTY_TABLES}


@cache
def _tasks() -> list[Task]:
    texts = read_json("task_files.json.gz").values()
    return [read_task(json.loads(text), per_task=True) for text in texts]
