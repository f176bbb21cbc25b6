"""The columns of `episodes/*.parquet`, format 1. Add to them; never change one.

A new column or field goes last, and reads as null in the parts of an earlier release.
"""

import pyarrow as pa

_TEXT, _FLOAT, _INT, _BOOL = pa.string(), pa.float64(), pa.int64(), pa.bool_()
_TIME = pa.timestamp("us", tz="UTC")

TOOL_CALL = pa.struct([("id", _TEXT), ("name", _TEXT), ("arguments", _TEXT)])

MESSAGE = pa.struct(
    [
        ("role", _TEXT),  # user (the customer), assistant (the agent) or tool
        ("by", _TEXT),  # agent or user; on a tool result, whose call it answers
        ("content", _TEXT),
        ("tool_calls", pa.list_(TOOL_CALL)),  # null where there are none
        ("tool_call_id", _TEXT),
        ("error", _BOOL),
        ("name", _TEXT),  # on a tool result, the tool
        ("write", _BOOL),  # on a tool result: a write, made or refused
        ("source", _TEXT),  # the model's own text, where a strategy parsed the message from it
    ]
)

_TOKEN = [("token", _TEXT), ("logprob", _FLOAT), ("bytes", pa.list_(pa.uint8()))]
TOKEN_LOGPROB = pa.struct([*_TOKEN, ("top_logprobs", pa.list_(pa.struct(_TOKEN)))])

CALL = pa.struct(
    [
        ("by", _TEXT),  # agent, user, judge or retrieval
        ("started", _TIME),
        ("queue_wait", _FLOAT),
        ("retry_wait", _FLOAT),
        ("latency", _FLOAT),
        ("attempts", _INT),
        ("rate_limited", _INT),
        ("timeouts", _INT),
        ("model", _TEXT),  # as the provider reported it
        ("finish_reason", _TEXT),
        ("input_tokens", _INT),  # includes both cache counts
        ("cached_tokens", _INT),  # null where the provider does not say
        ("cache_write_tokens", _INT),
        ("output_tokens", _INT),  # includes reasoning
        ("reasoning_tokens", _INT),
        ("cost", _FLOAT),
        ("spent", _BOOL),  # billed, but unusable or from an abandoned try
        ("message", _INT),  # the index in `messages` of what it became, if anything
        ("reasoning", _TEXT),
        ("text", _TEXT),  # the reply's text, if that is not in `messages`
        ("dropped_calls", pa.list_(TOOL_CALL)),
        ("tier", _TEXT),  # the service tier, as the provider reported it
        ("logprobs", pa.list_(TOKEN_LOGPROB)),  # null unless they were asked for
        ("first_token", _FLOAT),  # null unless the reply was streamed
        ("led_to", _INT),  # for a user's own agent, the index in `messages` of what came next
        ("prompt", _TEXT),  # the request's body, if the run keeps prompts
        ("prompt_token_ids", pa.list_(pa.int32())),  # null unless the server gave them
        ("token_ids", pa.list_(pa.int32())),
    ]
)

CHECK = pa.struct(
    [
        ("kind", _TEXT),  # the component: db, outputs, assertions, actions or judge
        ("name", _TEXT),
        ("passed", _BOOL),
        ("counts", _BOOL),
        ("detail", _TEXT),
    ]
)

COMPONENT = pa.struct([("kind", _TEXT), ("passed", _BOOL), ("counts", _BOOL)])

DIFFERENCE = pa.struct(
    [
        ("table", _TEXT),
        ("key", _TEXT),
        ("path", _TEXT),
        ("kind", _TEXT),  # value, missing, extra, order or spelling
        ("goal", _TEXT),  # JSON text
        ("actual", _TEXT),
    ]
)

EPISODES = pa.schema(
    [
        ("episode_id", _TEXT),
        ("setup", _TEXT),
        ("domain", _TEXT),
        ("split", _TEXT),
        ("task_id", _TEXT),
        ("trial", _INT),
        ("agent", _TEXT),
        ("model", _TEXT),
        ("user_model", _TEXT),
        ("reward", _FLOAT),
        ("stop", _TEXT),
        ("flags", pa.list_(_TEXT)),
        ("departure", _BOOL),  # we carried on where the published harness would not have
        ("steps", _INT),
        ("started", _TIME),
        ("duration", _FLOAT),  # seconds; for a resumed episode, of its calls and the last try
        ("requests", _INT),
        ("unpriced_requests", _INT),
        ("cost", _FLOAT),  # null if any request is unpriced
        ("priced_cost", _FLOAT),  # the sum over those that are priced
        ("components", pa.list_(COMPONENT)),
        ("checks", pa.list_(CHECK)),
        ("diff", pa.list_(DIFFERENCE)),
        ("messages", pa.list_(MESSAGE)),
        ("calls", pa.list_(CALL)),
        ("run_id", _TEXT),
        ("tags", pa.map_(_TEXT, _TEXT)),
    ]
)
