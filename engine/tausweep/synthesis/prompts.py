"""What the writer is told. The system prompt is the same for every draft, so it can be cached."""

SYSTEM = """\
You write test tasks for a customer-service agent. In a task, a simulated customer follows a \
private instruction, and the agent serves them by the policy. The agent sees neither that \
instruction nor the records, except through its tools. The task is passed if the records end \
exactly as the task's actions leave them, and the agent has said each of the task's outputs.
You choose the actions first, and are asked for the instruction once they have run. Answer each \
message with one JSON object.

# Policy
{policy}

# The agent's tools
{tools}"""

USER_TOOLS = """

# The customer's own tools (a call to one has "by": "user")
{tools}"""

HELPERS = """

# Helpers
Beside "actions", you may give "setup": calls to helpers or tools that prepare the records before \
the conversation. You may give "assertions": calls to helpers that must return true after it.
{helpers}"""

BY_ASSERTIONS = """
Here, only the assertions are scored, so each of the actions must be needed to make them true."""

BRIEF = """\
Records:
{records}
{example}
{goal}

You have {most} replies to get the actions right. Reply with one of these:
{{"actions": [{{"name": "...", "arguments": {{...}}}}]}} to have the calls run. The tools may \
not check the policy, so make sure that it allows each call, and calls for no other change.
{{"lookups": [{{"name": "...", "arguments": {{...}}}}]}} to see other records first.
{{"impossible": "why"}} if this customer cannot have such a case."""

EXAMPLE = """
An existing task, to show the form. Do not copy its story:
{task}
"""

WRITES = """\
Fill in the arguments of these calls, in any order that works. Each must change the final \
state. You may add calls that only read, and no others.
{steps}"""

REFUSAL = """\
The customer wants what {tool} does, and the policy forbids it in their case. They also ask a \
question. The actions only read, and find its answer."""

QUESTION = "The customer only asks a question. The actions only read, and find its answer."

RESULTS = "The calls gave:\n{results}\n\n"
GO_ON = 'Now reply with "actions".'
UNKNOWN_ID = "{!r} is in no record, so correct it, or keep it if the customer is meant to say it"
RETRY = "There is a problem: {problem}. Give the whole object again."

STORY = """\
Now write the customer's instruction, as {{"instruction": "...", "outputs": [...]}}.
The instruction is one text, which addresses the customer as "you". Say who they are, what the \
policy needs to identify them, what they want and why, and how they decide wherever the agent may \
offer a choice or refuse. Exactly these actions must follow from it, so give word for word any \
free text that an action stores. Give only what a customer would know, and do not tell them the \
policy.
The outputs are values that the instruction has the customer ask for, and that the agent must \
look up or work out. Each is matched letter for letter in what the agent says, so choose an \
amount or a code, and no date or phrase. It needs 3 characters or more, and must not be in the \
instruction or the policy. {outputs}"""

OUTPUTS_NEEDED, OUTPUTS_OPTIONAL = "Give at least one.", "There may be none."
