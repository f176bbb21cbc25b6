"""This module lays out what `tausweep rescore` prints."""

from collections.abc import Iterator

from tausweep.report.blocks import Block, Heading, Note, Quote, count, dollars, some
from tausweep.rescore.grade import RescoreResult
from tausweep.rescore.verify import Verification

_MOST_SHOWN = 20
_ROOM_FOR_IDS = 600


def verification(found: Verification) -> Iterator[Block]:
    if not found.complete:
        yield Note(f"{found.run} is incomplete: only its scored episodes are replayed.", True)
    size = f"{count(found.episodes, 'episode')} and {count(found.observations, 'observation')}"
    if not found.differing_episodes:
        yield Note(f"Replayed {size}: every observation and reward is verified.")
    else:
        yield Note(
            f"Replayed {size}. There are differences in "
            f"{count(found.differing_episodes, 'episode')}: "
            f"{count(found.differing_observations, 'observation')} and "
            f"{count(found.differing_rewards, 'reward')}.",
            True,
        )
    yield from _causes(found)
    for each in found.differences[:_MOST_SHOWN]:
        where = "" if each["message"] is None else f" at message {each['message']}"
        episode = f"{each['domain']} · {each['agent']} · task {each['task_id']}"
        yield Heading(f"{episode}, trial {each['trial']}: the {each['what']}{where}")
        if each["stored"] is not None:
            yield Quote(f"stored:   {each['stored']}")
        yield Quote(f"replayed: {each['replayed'] if each['replayed'] is not None else 'none'}")
    if len(found.differences) > _MOST_SHOWN:
        yield Heading(f"These are the first {_MOST_SHOWN}: --json lists more.")


def _causes(found: Verification) -> Iterator[Block]:
    for domain, parts in found.changed.items():
        yield Note(f"The {' and '.join(parts)} of {domain} changed after the run was made.", True)
        if "tasks" in parts:
            yield Note("The replay uses the run's own tasks. To use others, give --tasks FILE.")
    data_changed = any(set(parts) - {"tasks"} for parts in found.changed.values())
    if found.differing_episodes and not data_changed:
        yield Note(
            "The domain's database and tool schemas have not changed, so either its code has, or "
            "the stored episodes were edited."
        )


def rescoring(result: RescoreResult) -> Iterator[Block]:
    tasks = result.tasks
    yield Heading(f"Rescored {count(result.episodes, 'episode')} of {result.source}")
    yield Note(f"{result.now_pass:,} now pass and {result.now_fail:,} now fail.")
    for ids, what in (
        (tasks.criteria_changed, "The criteria changed in"),
        (tasks.instruction_changed, "These are left out, because the instruction changed:"),
        (tasks.initial_state_changed, "These are left out, because the initial state changed:"),
        (tasks.not_in_file, "These are left out, because the file does not have them:"),
    ):
        if ids:
            yield Note(f"{what} {count(len(ids), 'task')} ({some(ids, _ROOM_FOR_IDS)}).")
    if result.judge_requests or result.judge_cost != 0:
        yield Note(
            f"The judge answered {count(result.judge_requests, 'request')} this time. Its cost "
            f"for this rescoring is {dollars(result.judge_cost)}."
        )
