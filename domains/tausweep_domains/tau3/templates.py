"""Reading prompts and defaults out of upstream's Python files, which are never run."""

import ast
from collections.abc import Mapping
from typing import Any

from tausweep import UsageError
from tausweep_domains.common.python_files import assigned, definition, passed
from tausweep_domains.tau1.templates import template
from tausweep_domains.tau3 import wording
from tausweep_domains.tau3.rules import RULES

BUILT_IN: dict[str, dict[str, Any]] = {
    "agent/llm_agent.py": {
        "AGENT_INSTRUCTION": wording.AGENT_INSTRUCTION,
        "SYSTEM_PROMPT": wording.AGENT_FRAME,
    },
    "user/user_simulator.py": {"SYSTEM_PROMPT": wording.USER_FRAME},
    "user/user_simulator_base.py": dict(
        zip(("STOP", "TRANSFER", "OUT_OF_SCOPE"), wording.STOP_TOKENS, strict=True)
    ),
    "orchestrator/orchestrator.py": {"DEFAULT_FIRST_AGENT_MESSAGE": wording.GREETING},
    "config.py": {
        "DEFAULT_MAX_STEPS": RULES.max_steps,
        "DEFAULT_MAX_ERRORS": RULES.max_errors,
        "DEFAULT_SEED": RULES.seed,
        "DEFAULT_LLM_USER": str(RULES.user_model).removeprefix("openai/"),
        "DEFAULT_LLM_NL_ASSERTIONS": str(RULES.judge_model).removeprefix("openai/"),
        "DEFAULT_LLM_TEMPERATURE_AGENT": RULES.agent_params["temperature"],
        "DEFAULT_LLM_TEMPERATURE_USER": RULES.user_params["temperature"],
        "DEFAULT_LLM_NL_ASSERTIONS_TEMPERATURE": RULES.judge_params["temperature"],
    },
}
"""What tausweep holds in its own code, by the file and the name that it has upstream."""


def verify_built_ins(sources: Mapping[str, bytes]) -> None:
    for path, expected in BUILT_IN.items():
        module = ast.parse(sources[path])
        for name, value in expected.items():
            if [_constant(node) for node in assigned(module, name)] != [value]:
                raise UsageError(
                    f"{name} in upstream's {path} is not what this tausweep was built for. "
                    "Upgrade tausweep, or import the commit that it pins."
                )


def _constant(node: ast.expr) -> Any:
    """A literal, a literal with `.strip()` called on it, or a message's `content`."""
    match node:
        case ast.Call(func=ast.Attribute(value=text, attr="strip")):
            return ast.literal_eval(text).strip()
        case ast.Call():
            return ast.literal_eval(passed(node, "content")[0])
    return ast.literal_eval(node)


def read_judge_prompts(source: bytes) -> dict[str, str]:
    method = definition(ast.parse(source), "NLAssertionsEvaluator.evaluate_nl_assertions")
    for node in ast.walk(method):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = node.value.replace("$", "$$")
    return {
        "system": template(assigned(method, "system_prompt")[0]),
        "user": template(assigned(method, "user_prompt")[0], "transcript", "assertions"),
    }
