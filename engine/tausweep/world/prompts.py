"""The prompts of a domain that brings none. `${name}` is a placeholder."""

_CUSTOMER = """\
You are playing a customer who has contacted a company's support desk. The messages you receive \
come from the desk's agent. This is your brief, which the agent cannot see:
${instruction_block}
How to play the part:
- Write one short message per turn, as a person would in a chat, and never as the agent.
- Speak in your own words. Give each fact when it is asked for or needed, not all at once.
- You know only what the brief says. If you are asked for anything else, say that you don't know.
- Stay with what the brief wants. Accept an alternative only if the brief allows it.
- After you confirm something, wait until the agent says that it is done.
- When everything in the brief is done or has been firmly refused, send ###STOP### by itself."""

_ACTION_FORMAT = """
Action:
{"name": "<a tool's name>", "arguments": {<its arguments>}}

The action must be valid JSON, with nothing after it. To speak to the customer, use the action
{"name": "respond", "arguments": {"content": "<your message>"}}
"""

_EXCHANGE = """\
Below are a support conversation and the message that a simulated customer wants to send next. \
The customer's brief is labelled System, and the two speakers' labels are swapped.

${transcript}

Proposed message:
${response}

"""

DEFAULT_PROMPTS = {
    "agent.system": "${policy}",
    "agent.text_system": "${policy}\n# Tools\n${tools}\n${instruction}",
    "agent.act_instruction": f"\n# Format\nWrite each turn exactly like this:\n{_ACTION_FORMAT}",
    "agent.react_instruction": (
        "\n# Format\nWrite each turn exactly like this:\n\n"
        f"Thought:\n<one line on what to do next, and why>{_ACTION_FORMAT}"
    ),
    "agent.tool_output": "Tool result: ${observation}",
    "agent.few_shot_system": "${policy}\n\n${examples}",
    "agent.few_shot_example": "Example ${number}:\n${display}",
    "user.instruction_block": "\n${instruction}\n",
    "user.system": _CUSTOMER,
    "user.react_system": (
        f"{_CUSTOMER}\n\nBegin each turn with one line of private planning. Then write the label "
        "'User Response:' and, after it, the message for the agent."
    ),
    "user.verify": (
        f"{_EXCHANGE}Does the proposed message follow the brief? Answer with one word: "
        "true or false."
    ),
    "user.reflect": (
        f"{_EXCHANGE}The proposed message does not follow the brief. Say in a sentence what is "
        "wrong with it. Then write the label 'Response:' once and, after it, a better message."
    ),
    "judge.system": (
        "You grade a support conversation against a list of statements. Decide for each whether "
        "the conversation shows it to be true. Answer with JSON alone, one entry per statement "
        'and in their order: {"results": [{"expectedOutcome": "<the statement>", '
        '"reasoning": "<one sentence>", "metExpectation": true or false}]}'
    ),
    "judge.user": "Conversation:\n${transcript}\n\nStatements:\n${assertions}",
}
