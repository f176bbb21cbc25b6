"""How τ³-bench plays and scores a conversation."""

from tausweep import Rules
from tausweep_domains.tau3.wording import GREETING, STOP_TOKENS

_MODEL = "openai/gpt-4.1-2025-04-14"

RULES = Rules(
    edition="tau3",
    greeting=GREETING,
    agent_greets=True,
    stop_tokens=STOP_TOKENS,
    max_steps=200,
    every_turn_is_a_step=True,
    max_errors=10,
    unknown_tool="Error: Tool '{name}' not found.",
    no_user_tools="Error: User tools not available",
    catch_all=True,
    sync_goal=False,
    lenient_actions=True,
    agent_params={"temperature": 0.0},
    user_params={"temperature": 0.0},
    tool_choice="auto",
    name_tool_results=False,
    reserialise_arguments=True,
    seed=300,
    user_model=_MODEL,
    judge_model=_MODEL,
    dropped_stops=("empty_reply", "bad_arguments", "context_overflow", "filtered"),
)
