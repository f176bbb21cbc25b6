"""The calculator that both editions share, against Python's own `eval`."""

import random
import subprocess
import sys
import warnings

import pytest

from tausweep import ToolError
from tausweep_domains.common.calculate import MAX_LENGTH, evaluate

ATOMS = [
    "0",
    "1",
    "2",
    "7",
    "00",
    "007",
    "007.5",
    ".5",
    "5.",
    "2.675",
    "0.0",
    "9" * 25,
    "()",
    "...",
]
SIGNS = ["+", "-", "*", "/", "//", " + ", "--", "*-"]


def outcome(function, expression):
    try:
        return function(expression)
    except Exception as error:
        return f"Error: {error}"


def pythons(expression):
    with warnings.catch_warnings(action="ignore"):
        return str(round(float(eval(expression, {"__builtins__": None}, {})), 2))


def well_formed(draw, depth):
    if not depth or draw.random() < 0.2:
        return draw.choice(ATOMS if draw.random() < 0.3 else ["1", "3", "0.1", "250", "-4"])
    left = well_formed(draw, depth - 1)
    if draw.random() < 0.2:
        return f"({left})**{draw.choice(['2', '-1', '.5', '0', '40', '-400.'])}"
    text = f"{left}{draw.choice(SIGNS)}{well_formed(draw, depth - 1)}"
    return draw.choice([text, f"({text})", f" {text} ", f"-({text})"])


def jumbled(draw):
    # At most one power, or `eval` might never finish.
    tokens = draw.choices([*"0129+-/(). ()", " * ", "...", "//"], k=draw.randrange(9))
    if draw.random() < 0.3:
        tokens.insert(max(len(tokens) - draw.randrange(4), 0), "**")
    return "".join(tokens)


@pytest.mark.filterwarnings("error")
def test_agrees_with_eval():
    draw, numbers = random.Random(3), 0
    for _ in range(6_000):
        for expression in (well_formed(draw, 3), jumbled(draw)):
            ours, theirs = outcome(evaluate, expression), outcome(pythons, expression)
            numbers += not theirs.startswith("Error")
            if " argument after *" in theirs:
                assert ours.endswith("object is not callable"), expression
            else:
                assert ours == theirs, expression
    assert numbers > 4_000


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("9**99999/9**99998", "9.0"),
        ("2**2000000//2**1999990", "1024.0"),
        ("(-1)**(10**500+1)", "-1.0"),
        ("9**-9**9", "0.0"),
        ("1+" * 1200 + "1", "1201.0"),
        ("(" * 150 + "1" + ")" * 150, "1.0"),
        ("1" + " " * (MAX_LENGTH - 1), "1.0"),
        ("10.**308*10", "inf"),
    ],
    ids=lambda text: text[:20],
)
def test_large_but_quick_expressions_get_their_answer(expression, answer):
    assert evaluate(expression) == answer


def test_runaway_expressions_are_errors_that_neither_hang_nor_crash_nor_warn():
    program = """
from tausweep_domains.common.calculate import evaluate
for expression in [
    "9**9**9**9", "2**10**12", "(" * 10_000, "(" * 10_000 + "1" + ")" * 10_000, "-" * 40_000 + "1",
    "1+" * 24_000 + "1", "2**" * 15_000 + "2", "9**99999*" * 2_000 + "1", "9" * 40_000,
    "2**9000000//(2**4000000-1)", "1+" * 2_000_000 + "1", "()" * 20_000, "2(3)", "()*9**9",
]:
    try:
        print(expression[:20], "gave", evaluate(expression))
    except Exception:
        pass
print("done")
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60, check=True
    )
    assert (done.stdout, done.stderr) == ("done\n", "")


@pytest.mark.parametrize("expression", ["2^3", "1,000", "1e3", "1\n", "٣", ["1", "x"]])
def test_other_characters_are_refused_in_the_editions_words(expression):
    with pytest.raises(ToolError, match=r"^Not allowed$"):
        evaluate(expression, "Not allowed")


@pytest.mark.parametrize("expression", [None, 4, [], ["12"], [1, "x"], {"1": 1}])
def test_what_is_not_a_string_is_a_python_error(expression):
    with pytest.raises(TypeError):
        evaluate(expression)
