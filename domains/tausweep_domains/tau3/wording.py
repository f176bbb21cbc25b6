"""The few fixed lines that frame every conversation, exactly as the models see them.

They are τ³-bench's (github.com/sierra-research/tau2-bench, MIT, © 2025 Sierra Research). The
importer refuses upstream files that word them differently.
"""

GREETING = "Hi! How can I help you today?"
STOP_TOKENS = ("###STOP###", "###TRANSFER###", "###OUT-OF-SCOPE###")

AGENT_INSTRUCTION = """\
You are a customer service agent that helps the user according to the <policy> provided below.
In each turn you can either:
- Send a message to the user.
- Make a tool call.
You cannot do both at the same time.

Try to be helpful and always follow the policy. Always make sure you generate valid JSON only."""

AGENT_FRAME = (
    "<instructions>\n{agent_instruction}\n</instructions>\n<policy>\n{domain_policy}\n</policy>"
)
USER_FRAME = "{global_user_sim_guidelines_with_persona}\n\n<scenario>\n{instructions}\n</scenario>"
