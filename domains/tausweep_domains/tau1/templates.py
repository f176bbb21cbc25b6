"""Reading prompt templates out of upstream's Python files, which are never run."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from tausweep_domains.common.python_files import assigned, definition, passed, returned, within

Prompts = dict[str, Any]


def template(node: ast.expr, *names: str, constants: Mapping[str, str] | None = None) -> str:
    """A string, f-string or chain of `+`, with `${name}` for each expression in turn.

    An expression among `constants` is replaced by its value.
    """
    texts = dict(constants or {})
    parts = list(_parts(node))
    expressions = dict.fromkeys(ast.unparse(p) for p in parts if not isinstance(p, str))
    unknown = [expression for expression in expressions if expression not in texts]
    texts |= {expression: f"${{{name}}}" for expression, name in zip(unknown, names, strict=True)}
    return "".join(p if isinstance(p, str) else texts[ast.unparse(p)] for p in parts)


def _parts(node: ast.expr) -> Iterator[str | ast.expr]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif isinstance(node, ast.JoinedStr):
        for value in node.values:
            yield from _parts(value)
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        yield from _parts(node.left)
        yield from _parts(node.right)
    else:
        yield node.value if isinstance(node, ast.FormattedValue) else node


def read_prompts(upstream: Mapping[str, bytes]) -> dict[str, Prompts]:
    def tree(path: str) -> ast.AST:
        return ast.parse(upstream[path])

    text_agent = _text_agent(
        tree("tau_bench/agents/chat_react_agent.py"), tree("tau_bench/types.py")
    )
    script = tree("auto_error_identification.py")
    return {
        "user": _user(tree("tau_bench/envs/user.py")),
        "agent": text_agent | _few_shot_agent(tree("tau_bench/agents/few_shot_agent.py")),
        "fault": _fault_context(script)
        | _fault_questions(definition(script, "assign_fault"), "author", "author")
        | _fault_questions(definition(script, "get_fault_type"), "type", "fault_type")
        | _classifier(tree("tau_bench/model_utils/model/chat.py")),
    }


def _user(module: ast.AST) -> Prompts:
    history = assigned(definition(module, "LLMUserSimulationEnv.reset"), "self.messages")[0]
    plain = definition(module, "LLMUserSimulationEnv.build_system_prompt")
    react = definition(module, "ReactUserSimulationEnv.build_system_prompt")
    block = within(assigned(plain, "instruction_display")[0], ast.IfExp)[0].body
    prompts = {
        "greeting": ast.literal_eval(within(history, ast.Dict)[1])["content"],
        "instruction_block": template(block, "instruction"),
        "system": template(returned(plain)[0], "instruction_block"),
        "react_system": template(returned(react)[0], "instruction_block"),
    }
    for name in ("verify", "reflect"):
        prompt = assigned(definition(module, name), "prompt")[0]
        prompts[name] = template(prompt, "transcript", "response")
    return prompts


def _text_agent(module: ast.AST, types: ast.AST) -> Prompts:
    names = ("RESPOND_ACTION_NAME", "RESPOND_ACTION_FIELD_NAME")
    known = {name: ast.literal_eval(assigned(types, name)[0]) for name in names}
    system = assigned(definition(module, "ChatReActAgent.__init__"), "self.prompt")[0]
    output = assigned(definition(module, "ChatReActAgent.solve"), "obs")[1]
    return {
        "text_system": template(system, "policy", "tools", "instruction"),
        "react_instruction": template(assigned(module, "REACT_INSTRUCTION")[0], constants=known),
        "act_instruction": template(assigned(module, "ACT_INSTRUCTION")[0], constants=known),
        "tool_output": template(output, "observation"),
    }


def _few_shot_agent(module: ast.AST) -> Prompts:
    example, system = within(definition(module, "FewShotToolCallingAgent.solve"), ast.JoinedStr)[:2]
    return {
        "few_shot_system": template(system, "policy", "examples"),
        "few_shot_example": template(example, "number", "display"),
    }


def _fault_context(script: ast.AST) -> Prompts:
    with_actions, with_outputs = returned(definition(script, "context_description"))
    display = definition(script, "display_context")
    outputs, actions = within(display, ast.AugAssign)
    return {
        "intro_actions": template(with_actions),
        "intro_outputs": template(with_outputs),
        "context_head": template(assigned(display, "context")[0], "instruction"),
        "context_outputs": template(outputs.value, "outputs"),
        "context_actions": template(actions.value, "actions", "trajectory"),
    }


def _fault_questions(function: ast.AST, prefix: str, answer: str) -> Prompts:
    question, describe = passed(function, "instruction")
    return {
        f"{prefix}_question": template(question, "intro"),
        f"{prefix}_options": ast.literal_eval(passed(function, "options")[0]),
        f"{prefix}_describe": template(describe, "intro", answer),
    }


def _classifier(module: ast.AST) -> Prompts:
    function = definition(module, "build_classify_state")
    request = within(assigned(function, "input_text")[0], ast.Call)[0].args[0]
    return {
        "classify_system": template(passed(assigned(function, "messages")[0], "content")[0]),
        "classify_user": template(request, "question", "context", "choices"),
        "json_suffix": template(returned(definition(module, "force_json_prompt"))[0], "text"),
    }
