"""This module replays one episode of a results file on our tools, and scores it by our rules."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from tausweep.episode.arguments import parse_arguments
from tausweep.episode.conversation import Conversation, Turn
from tausweep.episode.diagnostics import diagnose
from tausweep.episode.outcomes import DEPARTURES, Flag, Stop
from tausweep.episode.playback import Diverged, Line, as_line, play
from tausweep.episode.reward import Check, Score, needs_judge, score
from tausweep.episode.strategies.agents import parse_action
from tausweep.episode.strategies.registry import agent_strategy
from tausweep.errors import AgentFailure, UnusableReply, UsageError
from tausweep.messages import Json, Message
from tausweep.models.wires.reading import split_reasoning
from tausweep.runner.job.rows import make_row
from tausweep.secret_patterns import KEY_IN_TEXT
from tausweep.store.parts import Row
from tausweep.store.record import Setup
from tausweep.store.schema import CALL
from tausweep.world.domain import Domain
from tausweep.world.task import Task

_LONGEST_ERROR = 2000
_UNREAD_CALL = re.compile(
    r"\W*error.{0,200}?(json|pars|decod|expecting)", re.IGNORECASE | re.DOTALL
)

NOT_JSON = "The file shows that a call ran, but its arguments are not stored as JSON."


class UnscoredRecording(NamedTuple):
    cause: str


@dataclass(frozen=True)
class Replayed:
    conversation: Conversation
    score: Score
    observations: int
    differing: list[str]
    """This names the tool of each result that differs from what the file recorded."""
    cut: bool
    """The recording goes on past where our rules end it."""
    unjudged: bool
    """One of the task's statements has no verdict, and is left out of the reward."""

    @property
    def flags(self) -> set[str]:
        return diagnose(self.conversation, self.score.reward == 1)


def replay_episode(
    domain: Domain, task: Task, strategy: str, episode: Json, then: Task | None
) -> Replayed | UnscoredRecording:
    """`then` is the task as the file has it."""
    stop = episode.get("stop")
    if episode.get("error") is not None and stop is None:
        return UnscoredRecording(KEY_IN_TEXT.sub("[redacted]", episode["error"][:_LONGEST_ERROR]))
    turns = [as_line(message) for message in episode["messages"]]
    if agent_strategy(strategy).writes_text:
        turns = list(_from_text(turns, domain))
    if any(_ran_unreadably(message, after) for (_, message), (_, after) in pairwise(turns)):
        return UnscoredRecording(NOT_JSON)
    conversation = Conversation(domain, task)
    try:
        cut = play(conversation, turns)
    except Diverged as error:
        raise UsageError(
            f"{error}. Only conversations between an agent and a customer, from their start, can "
            "be rescored."
        ) from None
    except UnusableReply:
        return UnscoredRecording("The customer sent an empty message.")
    if conversation.stop is None:
        if stop is None:
            return UnscoredRecording("The recorded conversation breaks off before its end.")
        conversation.fail(Stop(stop))
    for _, message, *_ in conversation.transcript:
        if message.role != "tool":
            conversation.flags.update(_flags_of(message))
    shown = [message for _, message in turns if message.role == "tool"]
    differing = _compare(conversation, shown)
    verdicts = _verdicts(task, then, episode) if needs_judge(conversation) else []
    return Replayed(
        conversation,
        score(conversation, verdicts),
        observations=len(shown),
        differing=differing,
        cut=cut,
        unjudged=needs_judge(conversation) and len(verdicts) < len(task.judged),
    )


def _ran_unreadably(message: Message, after: Message) -> bool:
    """Some forks store arguments as Python prints them, which is not the agent's error."""
    if after.role != "tool" or not message.tool_calls or _UNREAD_CALL.match(after.text):
        return False
    return parse_arguments(message.tool_calls[0].arguments) is None


def _flags_of(message: Message) -> Iterator[Flag]:
    """Flag it as a live reply. The text stays whole, since the other side saw all of it."""
    return map(
        Flag, split_reasoning(message.source or message.content, None, bool(message.tool_calls))[2]
    )


def _from_text(turns: Sequence[Line], domain: Domain) -> Iterator[Line]:
    """`react` and `act` write their actions as text, and get the results as a user's messages."""
    before, _, after = domain.prompt("agent.tool_output", observation="\0").partition("\0")
    called = False
    for by, message in turns:
        if by == "agent":
            try:
                message = parse_action(message.content)
            except AgentFailure:
                return  # the file's `stop` says so, or else the episode has no end
            called = bool(message.tool_calls)
        elif called:
            observation = message.text.removeprefix(before).removesuffix(after)
            by, message, called = "agent", Message("tool", observation), False
        yield by, message


def _compare(conversation: Conversation, shown: Sequence[Message]) -> list[str]:
    """A result stays as our tool gives it. What the model was really shown becomes its `source`."""
    transcript, differing = conversation.transcript, []
    places = [at for at, turn in enumerate(transcript) if turn.message.role == "tool"]
    for at, recorded in zip(places, shown, strict=False):
        ours = transcript[at].message
        if ours.text != recorded.text:
            transcript[at] = transcript[at]._replace(message=replace(ours, source=recorded.text))
            differing.append(ours.name or "")
    return differing


def _verdicts(task: Task, then: Task | None, episode: Json) -> list[Check]:
    """List the recorded verdicts on those of the task's statements that have not changed."""
    recorded = [check for check in episode.get("checks") or () if check["kind"] == "judge"]
    found = {check["name"].strip(): check for check in recorded}
    asked = [statement.strip() for statement in then.judged] if then and recorded else []
    if len(asked) == len(found) and set(asked) != set(found):
        found = dict(zip(asked, found.values(), strict=True))  # judges reword statements
    omitted = {"passed": False, "detail": "The recorded verdict leaves this statement out."}
    found = dict.fromkeys(asked, omitted) | found
    return [
        Check("judge", statement, verdict["passed"], True, verdict["detail"])
        for statement in task.judged
        if (verdict := found.get(statement.strip()))
    ]


def imported_row(setup: Setup, trial: int, replayed: Replayed, episode: Json) -> Row:
    """Make a row with the file's own figures for the calls. What the file lacks is null."""
    conversation = replayed.conversation
    played = make_row(setup, trial, conversation, replayed.score, (), started=None, duration=None)
    calls = list(_calls(episode.get("calls") or (), conversation.transcript))
    costs = [call["cost"] for call in calls if call["cost"] is not None]
    cost = episode.get("cost") or (sum(costs) if calls and len(costs) == len(calls) else None)
    row: Row = played._replace(
        # Unlike a live run, the harness that wrote the file kept no reasoning back.
        departure=bool(conversation.flags & (DEPARTURES - {Flag.LEAKED_REASONING})),
        started=episode.get("started"),
        duration=episode.get("duration"),
        requests=len(calls),
        unpriced_requests=0 if cost else len(calls) - len(costs),
        cost=cost,
        priced_cost=cost or sum(costs, 0.0),
        calls=[tuple(call.values()) for call in calls],
    )
    return row


def _calls(given: Sequence[Json], transcript: Sequence[Turn]) -> Iterator[Json]:
    for each in given:
        call = dict.fromkeys(CALL.names) | {"spent": False} | each
        at = call["message"]
        if at is None or at >= len(transcript):
            yield call | {"message": None}
        # A text strategy's tool result looks like the customer's message, but took no request.
        elif transcript[at].role != "tool":
            yield call
