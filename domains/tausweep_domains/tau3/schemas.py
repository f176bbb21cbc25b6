"""Deriving tool schemas from upstream's Python files, which are never run.

The result is what pydantic makes of a tool's signature there, down to the order of the keys.
"""

import ast
import re
from typing import Any

from tausweep_domains.common.python_files import within
from tausweep_domains.common.tools import Json

_SCALARS = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_SECTION = re.compile(r"^(Args|Returns|Raises):$", re.MULTILINE)
_ARGUMENT = re.compile(r"(\w+)(?: \(.*?\))?: *(.*)")


def read_schemas(tools: bytes, data_model: bytes = b"") -> list[Json]:
    """The `tools` array for each method marked `@is_tool(…)`, in source order."""
    return schemas_in(ast.parse(tools), ast.parse(data_model))


def schemas_in(root: ast.AST, data_model: ast.Module) -> list[Json]:
    definitions = _definitions(data_model)
    return [_tool(method, _Types(definitions)) for method, _ in marked(root, "is_tool")]


def marked(root: ast.AST, decorator: str) -> list[tuple[ast.FunctionDef, ast.Call]]:
    """The methods under `root` that have this decorator, each with its call."""
    return [
        (method, call)
        for method in within(root, ast.FunctionDef)
        for call in method.decorator_list
        if isinstance(call, ast.Call) and ast.unparse(call.func) == decorator
    ]


def _definitions(module: ast.Module) -> dict[str, ast.ClassDef | ast.expr]:
    """A module's classes and type aliases."""
    found: dict[str, ast.ClassDef | ast.expr] = {}
    for node in module.body:
        if isinstance(node, ast.ClassDef):
            found[node.name] = node
        elif isinstance(node, ast.Assign):
            found[ast.unparse(node.targets[0])] = node.value
    return found


def _tool(method: ast.FunctionDef, types: "_Types") -> Json:
    summary, *rest = _SECTION.split(ast.get_docstring(method) or "")
    notes = _argument_notes(dict(zip(rest[::2], rest[1::2], strict=True)).get("Args", ""))
    first_line, _, remainder = summary.partition("\n")
    description = "\n\n".join(filter(None, (first_line, remainder.strip())))
    arguments = method.args.args[1:]
    defaults = [None] * (len(arguments) - len(method.args.defaults)) + method.args.defaults
    properties = {
        each.arg: types.field(each.arg, each.annotation, default, notes.get(each.arg))
        for each, default in zip(arguments, defaults, strict=True)
    }
    parameters = _object("parameters", properties) | ({"$defs": types.used} if types.used else {})
    function = {"name": method.name, "description": description, "parameters": _sorted(parameters)}
    return {"type": "function", "function": function}


def _argument_notes(section: str) -> dict[str, str]:
    lines = [line for line in section.splitlines() if line.strip()]
    notes: dict[str, str] = {}
    for line in lines:
        entry = _ARGUMENT.fullmatch(line.strip())
        if entry and _indentation(line) == _indentation(lines[0]):
            notes[entry[1]] = entry[2]
        elif notes and _indentation(line) > _indentation(lines[0]):
            notes[next(reversed(notes))] += f"\n{line.strip()}"
    return notes


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _object(title: str, properties: Json) -> Json:
    required = [name for name, schema in properties.items() if "default" not in schema]
    schema: Json = {"properties": properties, "title": title, "type": "object"}
    return schema | ({"required": required} if required else {})


def _sorted(value: Any, *, keep_order: bool = False) -> Any:
    if isinstance(value, list):
        return [_sorted(item) for item in value]
    if not isinstance(value, dict):
        return value
    keys = value if keep_order else sorted(value)
    return {k: _sorted(value[k], keep_order=k == "properties" and not keep_order) for k in keys}


def _members(subscript: ast.expr) -> list[ast.expr]:
    return subscript.elts if isinstance(subscript, ast.Tuple) else [subscript]


def _enum_values(definition: ast.ClassDef) -> Json:
    members = (node for node in definition.body if isinstance(node, ast.Assign))
    return {ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in members}


class _Types:
    """Turns annotations into schemas, and collects the classes that they refer to."""

    def __init__(self, definitions: dict[str, ast.ClassDef | ast.expr]) -> None:
        self._definitions = definitions
        self.used: Json = {}

    def field(
        self, name: str, annotation: ast.expr | None, default: ast.expr | None, note: str | None
    ) -> Json:
        schema = self._of(annotation)
        if "$ref" not in schema:
            schema["title"] = name.replace("_", " ").title()
        if default is not None:
            schema["default"] = self._value(default)
        if note:
            schema["description"] = note
        return schema

    def _of(self, annotation: ast.expr | None) -> Json:
        match annotation:
            case ast.Constant(value=None):
                return {"type": "null"}
            case ast.Name(id=name):
                return self._named(name)
            case ast.BinOp(left=left, op=ast.BitOr(), right=right):
                return self._union([left, right])
            case ast.Subscript(value=ast.Name(id="List" | "list"), slice=item):
                return {"items": self._of(item), "type": "array"}
            case ast.Subscript(value=ast.Name(id="Literal"), slice=values):
                return {"enum": list(map(ast.literal_eval, _members(values))), "type": "string"}
            case ast.Subscript(value=ast.Name(id="Union"), slice=members):
                return self._union(_members(members))
            case ast.Subscript(value=ast.Name(id="Optional"), slice=member):
                return self._union([member, ast.Constant(None)])
        raise ValueError(f"no schema for the annotation {annotation and ast.unparse(annotation)}")

    def _union(self, members: list[ast.expr]) -> Json:
        schemas = map(self._of, members)
        return {"anyOf": [part for schema in schemas for part in schema.get("anyOf", [schema])]}

    def _named(self, name: str) -> Json:
        if name in _SCALARS:
            return {"type": _SCALARS[name]}
        if name == "dict":
            return {"additionalProperties": True, "type": "object"}
        definition = self._definitions[name]
        if not isinstance(definition, ast.ClassDef):
            return self._of(definition)
        self.used[name] = self._class(definition)
        return {"$ref": f"#/$defs/{name}"}

    def _class(self, definition: ast.ClassDef) -> Json:
        bases = [ast.unparse(base) for base in definition.bases]
        if "Enum" in bases:
            values = list(_enum_values(definition).values())
            schema: Json = {"enum": values, "title": definition.name, "type": "string"}
        else:
            fields = (node for node in definition.body if isinstance(node, ast.AnnAssign))
            schema = _object(definition.name, dict(map(self._model_field, fields)))
        if "BaseModelNoExtra" in bases:
            schema["additionalProperties"] = False
        if description := ast.get_docstring(definition):
            schema["description"] = description
        return schema

    def _model_field(self, node: ast.AnnAssign) -> tuple[str, Json]:
        name, default, note = ast.unparse(node.target), node.value, None
        if isinstance(node.value, ast.Call):
            keywords = {keyword.arg: keyword.value for keyword in node.value.keywords}
            default = node.value.args[0] if node.value.args else keywords.get("default")
            note = ast.literal_eval(keywords.get("description", "None"))
        return name, self.field(name, node.annotation, default, note)

    def _value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            enum = self._definitions[ast.unparse(node.value)]
            if isinstance(enum, ast.ClassDef):
                return _enum_values(enum)[node.attr]
        return ast.literal_eval(node)
