"""The `calculate` tool: Python's arithmetic, with no `eval` and a bound on the work done."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from tausweep import ToolError

ALLOWED = "0123456789+-*/(). "
MAX_LENGTH = 50_000
MAX_WORK = 1e8
"""Roughly in nanoseconds, but estimated from the operands' sizes, so the same on any machine."""

_DIGIT_BITS = 30
_KARATSUBA = math.log2(3)
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}


def evaluate(expression: Any, invalid: str = "invalid characters in expression") -> str:
    """The value as a float rounded to two places. Python's own errors are left to the caller."""
    if not isinstance(expression, str):
        if all(item in ALLOWED for item in expression):
            raise TypeError("eval() arg 1 must be a string, bytes or code object")
        raise ToolError(invalid)
    if expression.strip(ALLOWED):
        raise ToolError(invalid)
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"expression is longer than {MAX_LENGTH} characters")
    tree = ast.parse(expression.lstrip(), "<string>", "eval")
    return str(round(float(_value(tree.body)), 2))


def _value(root: ast.expr) -> Any:
    """Left to right, on a stack of its own: a long sum is a deeper tree than recursion allows."""
    values: list[Any] = []
    work = 0.0
    pending: list[tuple[ast.expr, int | None]] = [(root, None)]
    while pending:
        node, count = pending.pop()
        if isinstance(node, ast.Constant | ast.Tuple):
            # With no commas, the only tuple is the empty one.
            values.append(getattr(node, "value", ()))
        elif count is None:
            children = _operands(node)
            pending.append((node, len(children)))
            pending += ((child, None) for child in reversed(children))
        else:
            operands, values[-count:] = values[-count:], []
            if not isinstance(node, ast.BinOp | ast.UnaryOp):
                raise TypeError(f"{type(operands[0]).__name__!r} object is not callable")
            work += _cost(node.op, operands[0], operands[-1])
            if work > MAX_WORK:
                # What Python itself says of such a number, given the time to work it out.
                raise OverflowError("int too large to convert to float")
            values.append(_OPERATORS[type(node.op)](*operands))
    return values[0]


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.UnaryOp):
        return [node.operand]
    if isinstance(node, ast.Call):
        arguments = [each.value if isinstance(each, ast.Starred) else each for each in node.args]
        return [node.func, *arguments, *(keyword.value for keyword in node.keywords)]
    raise SyntaxError("invalid syntax")


def _cost(op: ast.AST, left: Any, right: Any) -> float:
    """Only integers grow without limit, so only their arithmetic can be slow."""
    if type(left) is not int or type(right) is not int:
        return 0
    a, b = left.bit_length() / _DIGIT_BITS + 1, right.bit_length() / _DIGIT_BITS + 1
    if isinstance(op, ast.Pow) and right > 0:
        return _power_cost(abs(left), right)
    if isinstance(op, ast.Mult):
        return 8 * max(a, b) * math.pow(min(a, b), _KARATSUBA - 1)
    if isinstance(op, ast.FloorDiv):
        return 2 * max(a - b, 0) * b + 8 * a
    return 4 * (a + b)


def _power_cost(base: int, exponent: int) -> float:
    if base <= 1:
        return 20 * exponent.bit_length()
    if exponent > MAX_WORK:
        return math.inf
    digits = exponent * math.log2(base) / _DIGIT_BITS
    # A power of two is nearly all zeros, which Python multiplies quickly.
    return 150 * digits if base.bit_count() == 1 else 4 * math.pow(digits, _KARATSUBA)
