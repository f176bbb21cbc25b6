"""The names of the ways an episode ends, and of the diagnostics it may carry."""

from enum import StrEnum


class Stop(StrEnum):
    USER_STOP = "user_stop"
    TRANSFER = "transfer"
    MAX_STEPS = "max_steps"
    TOO_MANY_ERRORS = "too_many_errors"
    EMPTY_REPLY = "empty_reply"
    BAD_ARGUMENTS = "bad_arguments"
    CONTEXT_OVERFLOW = "context_overflow"
    FILTERED = "filtered"
    BAD_HISTORY = "bad_history"
    """The provider refused a history that holds the agent's own unanswerable call."""
    GAVE_UP = "gave_up"
    """A user's own agent raised `GiveUp`, or an exception that the user named."""
    ABORTED = "aborted"
    """A tool raised `AbortEpisode`."""


class Flag(StrEnum):
    """None of these changes a reward."""

    TRUNCATED = "truncated"
    UNUSUAL_FINISH = "unusual_finish"
    UNPARSED_CALL = "unparsed_call"
    SCHEMA_MISMATCH = "schema_mismatch"
    DROPPED_CALLS = "dropped_calls"
    RESPOND_CALL = "respond_call"
    REPEATED_MESSAGE = "repeated_message"
    SUSPECTED_ROLE_SWAP = "suspected_role_swap"
    SUSPECTED_EARLY_STOP = "suspected_early_stop"
    EMPTY_ARGUMENTS = "empty_arguments"
    LEAKED_REASONING = "leaked_reasoning"
    CUSTOMER_RETRIED = "customer_retried"
    JUDGE_RETRIED = "judge_retried"
    UNUSED_REPLY = "unused_reply"
    RESTARTED = "restarted"
    UNMETERED_AGENT = "unmetered_agent"
    UNMETERED_CUSTOMER = "unmetered_customer"


FINISHED = frozenset({Stop.USER_STOP, Stop.TRANSFER})
"""An episode can pass only after one of these endings."""

UNMETERED = frozenset({Flag.UNMETERED_AGENT, Flag.UNMETERED_CUSTOMER})
"""The episode's cost is unknown, since a user's own code may have called a model by itself."""

DEPARTURES = frozenset(
    {Flag.EMPTY_ARGUMENTS, Flag.LEAKED_REASONING, Flag.CUSTOMER_RETRIED, Flag.RESTARTED}
)
"""With these flags, the episode went on where the published harness would have acted otherwise."""
