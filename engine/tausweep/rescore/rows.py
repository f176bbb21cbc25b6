"""This module turns a stored row into its conversation, and a new grade back into a row."""

from dataclasses import replace

from tausweep.episode.conversation import Conversation
from tausweep.episode.outcomes import Flag
from tausweep.episode.playback import Diverged
from tausweep.episode.reward import Check
from tausweep.messages import Json
from tausweep.replay import stored
from tausweep.rescore.plan import SetupRescoring
from tausweep.store.parts import Row

_AS_STORED = ("steps", "started", "duration")


def conversation_of(rescoring: SetupRescoring, row: Json) -> Conversation:
    """The state comes from today's tools, and must be the one that the models were shown."""
    task = rescoring.tasks[row["task_id"]]
    conversation = stored.replayed(rescoring.selection.domain, task, row)
    if (conversation.stop, len(conversation.transcript)) != (row["stop"], len(row["messages"])):
        raise Diverged(f"it ends with {conversation.stop}, and not as it did")
    if changed := stored.changed_observations(conversation, row):
        raise Diverged(f"the tool result at message {changed[0]} differs")
    for at, message in enumerate(row["messages"]):
        # In an import, the models may have been shown other results. So must the judge be.
        if message["role"] == "tool" and message["source"] is not None:
            turn = conversation.transcript[at]
            shown = replace(turn.message, content=message["source"])
            conversation.transcript[at] = turn._replace(message=shown)
    return conversation


def standing_verdicts(rescoring: SetupRescoring, row: Json) -> list[Check]:
    if not rescoring.wants_verdicts(row):
        return []
    known = {check.name: check for check in stored.stored_verdicts(row)}
    return [known[statement] for statement in rescoring.tasks[row["task_id"]].judged]


def merged(old: Json, graded: Row) -> Row:
    """Combine the new grade and the judge's new calls with the rest of the stored row."""
    new = graded._asdict()
    new |= {name: old[name] for name in _AS_STORED}
    # This flag alone depends on the goal.
    new["flags"] = sorted({*old["flags"]} - {Flag.SUSPECTED_EARLY_STOP} | {*new["flags"]})
    new["departure"] |= old["departure"]
    for name in ("requests", "unpriced_requests", "priced_cost"):
        new[name] += old[name]
    new["cost"] = None if None in (old["cost"], new["cost"]) else old["cost"] + new["cost"]
    new["messages"] = _tuples(old["messages"])
    new["calls"] = [*_tuples(old["calls"]), *new["calls"]]
    return Row(**new)


def _tuples(structs: list[Json]) -> list[tuple[object, ...]]:
    return [
        tuple(_tuples(value) if isinstance(value, list) else value for value in struct.values())
        for struct in structs
    ]
