"""What the writer is told. The system prompt is the same for every draft, so it can be cached."""

SYSTEM = """\
You write test tasks for a customer-service agent. In a task, a simulated customer follows a \
private instruction, and the agent serves them by the policy. The task is passed if the records \
end as the task's actions leave them. Answer each message with one JSON object.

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

Reply with one of these:
{{"actions": [{{"name": "...", "arguments": {{...}}}}]}} to have the calls run. The policy must \
allow each.
{{"lookups": [{{"name": "...", "arguments": {{...}}}}]}} to see other records first.
{{"impossible": "why"}} if this customer cannot have such a case."""

EXAMPLE = """
An existing task, to show the form. Do not copy its story:
{task}
"""

WRITES = """\
Fill in the arguments of these calls, in any order that works. You may add calls that only read.
{steps}"""

REFUSAL = """\
The customer wants what {tool} does, and the policy forbids it in their case. They also ask a \
question. The actions only read, and find its answer."""

QUESTION = "The customer only asks a question. The actions only read, and find its answer."

RESULTS = "The calls gave:\n{results}\n\n"
GO_ON = 'Now reply with "actions".'
RETRY = "That cannot be used: {problem}. Reply again."

STORY = """\
Now write the customer's instruction, as {{"instruction": "...", "outputs": [...]}}.
Address the customer as "you". Say who they are, what identifies them, what they want and why, and \
how they decide wherever the agent may offer a choice. Exactly these actions must follow from it. \
Give only what a customer would know, and do not tell them the policy.
The outputs are short values, such as an amount, that the customer asks for and the agent must \
look up or work out. The instruction must not contain them. {outputs}"""

OUTPUTS_NEEDED, OUTPUTS_OPTIONAL = "Give at least one.", "There may be none."
