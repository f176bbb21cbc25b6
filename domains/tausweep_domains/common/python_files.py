"""Reading tasks and tool schemas out of upstream's Python files, which are never run."""

import ast
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.stmt | ast.expr | ast.keyword)


def within(root: ast.AST, kind: type[Node]) -> list[Node]:
    """The nodes of one kind under `root`, in source order."""
    nodes = [node for node in ast.walk(root) if isinstance(node, kind)]
    return sorted(nodes, key=lambda node: (node.lineno, node.col_offset))


def definition(root: ast.AST, dotted_name: str) -> ast.AST:
    """The function or class at a name such as `Agent.solve`."""
    for name in dotted_name.split("."):
        root = next(
            node
            for node in ast.walk(root)
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name
        )
    return root


def assigned(root: ast.AST, target: str) -> list[ast.expr]:
    """Each value that is assigned to `target`."""
    return [n.value for n in within(root, ast.Assign) if ast.unparse(n.targets[0]) == target]


def returned(root: ast.AST) -> list[ast.expr]:
    return [node.value for node in within(root, ast.Return) if node.value]


def passed(root: ast.AST, keyword: str) -> list[ast.expr]:
    """Each value that is given as this keyword argument."""
    return [node.value for node in within(root, ast.keyword) if node.arg == keyword]


def read_task_list(source: bytes) -> list[dict[str, Any]]:
    (assignment,) = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    fields = ("user_id", "instruction", "actions", "outputs")
    return [{name: task[name] for name in fields} for task in _data(assignment.value)]


def _data(node: ast.expr) -> Any:
    """A literal, in which a call such as `Action(name=…)` stands for a dict of its keywords."""
    if isinstance(node, ast.Call) and not node.args:
        return {keyword.arg: _data(keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.List):
        return [_data(item) for item in node.elts]
    return ast.literal_eval(node)


def read_tool_order(source: bytes) -> list[str]:
    """The module of each class in `ALL_TOOLS`."""
    tree = ast.parse(source)
    imports = within(tree, ast.ImportFrom)
    modules = {alias.name: str(node.module) for node in imports for alias in node.names}
    return [modules[name.id] for name in within(assigned(tree, "ALL_TOOLS")[0], ast.Name)]


def read_schema(source: bytes) -> Any:
    return ast.literal_eval(returned(definition(ast.parse(source), "get_info"))[0])
