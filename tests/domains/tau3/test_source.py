"""The importer, on small files shaped like upstream's."""

import hashlib
import json
import shutil
from string import Template

import pytest

from tausweep import UsageError
from tausweep_domains.tau3 import retail
from tausweep_domains.tau3.schemas import read_schemas
from tausweep_domains.tau3.source import SOURCE
from tausweep_domains.tau3.templates import BUILT_IN, read_judge_prompts
from tests.support import reference

DATA_MODEL = b'''
Size = Literal["s", "l"]

class Crust(str, Enum):
    THIN = "thin"
    DEEP = "deep"

class Pizza(BaseModelNoExtra):
    """One pizza."""

    type: str = Field(description="Its name.")
    crust: Crust = Field(Crust.THIN, description="The base.")
    extra_cheese: Optional[int] = Field(default=None)
'''

TOOLS = b'''
raise SystemExit("this file must not be run")

class Shop:
    def helper(self): ...

    @is_tool(ToolType.WRITE)
    def order(
        self, size: Size, pizzas: List[Pizza | dict], crust: Union[Crust, str], tip: float = 0.5
    ):
        """
        Order pizzas, which
        arrive hot.
        Checks: none.

        Args:
            size: How large,
                as in: s or l.
            tip: Dollars.

        Returns:
            size: Not an argument.
        """

    # @is_tool(ToolType.THINK)
    @is_tool(ToolType.READ)
    def menu(self):
        """List the pizzas."""
'''

JUDGE = b'''
class NLAssertionsEvaluator:
    def evaluate_nl_assertions(cls, trajectory, nl_assertions):
        system_prompt = """
        Refunds are in $USD. {"results": []} """
        user_prompt = f" Said: {trajectory_str}\\n Wanted: {nl_assertions} "
'''


def test_schemas_follow_signatures_and_docstrings():
    order, menu = read_schemas(TOOLS, DATA_MODEL)
    pizza = {
        "additionalProperties": False,
        "description": "One pizza.",
        "properties": {
            "type": {"description": "Its name.", "title": "Type", "type": "string"},
            "crust": {"$ref": "#/$defs/Crust", "default": "thin", "description": "The base."},
            "extra_cheese": {
                "anyOf": [{"type": "integer"}, {"type": "null"}],
                "default": None,
                "title": "Extra Cheese",
            },
        },
        "required": ["type"],
        "title": "Pizza",
        "type": "object",
    }
    any_object = {"additionalProperties": True, "type": "object"}
    parameters = {
        "$defs": {
            "Crust": {"enum": ["thin", "deep"], "title": "Crust", "type": "string"},
            "Pizza": pizza,
        },
        "properties": {
            "size": {
                "description": "How large,\nas in: s or l.",
                "enum": ["s", "l"],
                "title": "Size",
                "type": "string",
            },
            "pizzas": {
                "items": {"anyOf": [{"$ref": "#/$defs/Pizza"}, any_object]},
                "title": "Pizzas",
                "type": "array",
            },
            "crust": {"anyOf": [{"$ref": "#/$defs/Crust"}, {"type": "string"}], "title": "Crust"},
            "tip": {"default": 0.5, "description": "Dollars.", "title": "Tip", "type": "number"},
        },
        "required": ["size", "pizzas", "crust"],
        "title": "parameters",
        "type": "object",
    }
    assert order["function"]["description"] == "Order pizzas, which\n\narrive hot.\nChecks: none."
    assert json.dumps(order["function"]["parameters"]) == json.dumps(parameters)
    nothing = {"properties": {}, "title": "parameters", "type": "object"}
    assert menu == {
        "type": "function",
        "function": {"name": "menu", "description": "List the pizzas.", "parameters": nothing},
    }


def test_judge_prompts_become_templates_with_their_spacing_intact():
    prompts = read_judge_prompts(JUDGE)
    values = {"transcript": "T", "assertions": "A"}
    assert {role: Template(text).substitute(values) for role, text in prompts.items()} == {
        "system": '\n        Refunds are in $USD. {"results": []} ',
        "user": " Said: T\n Wanted: A ",
    }


def spelled(name, value):
    if name.endswith("MESSAGE"):
        return f"Message(role='assistant', content={value!r})"
    return f"{' ' + value + ' '!r}.strip()" if name.endswith("PROMPT") else repr(value)


@pytest.fixture
def upstream():
    files = {path: b"" if path.endswith(".py") else path.encode() for path in SOURCE.pins}
    for path, constants in BUILT_IN.items():
        lines = (f"{name} = {spelled(name, value)}" for name, value in constants.items())
        files[f"src/tau2/{path}"] = "\n".join(lines).encode()
    return files | {
        "src/tau2/evaluator/evaluator_nl_assertions.py": JUDGE,
        "src/tau2/domains/airline/tools.py": TOOLS,
        "src/tau2/domains/airline/data_model.py": DATA_MODEL,
    }


def test_the_folder_has_the_reference_layout_and_the_pins_are_its_files(upstream):
    files = SOURCE.build(upstream)
    assert json.loads(files["airline/tools.json"]) == read_schemas(TOOLS, DATA_MODEL)
    copied = {name: files[name].decode() for name in files if files[name].decode() in SOURCE.pins}
    assert len(copied) == 18
    assert files.keys() - copied.keys() == {
        "prompts.json",
        "airline/tools.json",
        "retail/tools.json",
        "telecom/tools.json",
        "telecom/user_tools.json",
    }
    reference()
    for name, path in copied.items():
        assert hashlib.sha256(SOURCE.read(name)).hexdigest() == SOURCE.pins[path]


@pytest.mark.parametrize(
    ("path", "old", "new", "name"),
    [
        ("agent/llm_agent.py", b"helpful", b"brief", "AGENT_INSTRUCTION"),
        ("user/user_simulator.py", b"<scenario>", b"<brief>", "SYSTEM_PROMPT"),
        ("user/user_simulator_base.py", b"###STOP", b"###END", "STOP"),
        ("orchestrator/orchestrator.py", b"Hi!", b"Hey!", "DEFAULT_FIRST_AGENT_MESSAGE"),
        ("config.py", b"200", b"100", "DEFAULT_MAX_STEPS"),
    ],
)
def test_upstream_files_that_disagree_with_our_wording_are_refused(upstream, path, old, new, name):
    upstream[f"src/tau2/{path}"] = upstream[f"src/tau2/{path}"].replace(old, new)
    with pytest.raises(UsageError, match=f"^{name} in upstream's {path}"):
        SOURCE.build(upstream)


def test_the_judge_uses_the_imported_prompts_if_there_are_any(upstream, tmp_path, monkeypatch):
    for folder in ("retail", "user_simulator"):
        shutil.copytree(reference(f"tau3/{folder}"), tmp_path / "tau3" / folder)
        (tmp_path / "tau3" / folder).chmod(0o700)
    monkeypatch.setenv("TAUSWEEP_DATA", str(tmp_path))
    without = retail.domain()
    assert without.provenance["judge_prompts"] == "default"
    assert "judge.system" not in without.prompts

    prompts = tmp_path / "tau3" / "prompts.json"
    prompts.write_bytes(SOURCE.build(upstream)["prompts.json"])
    domain = retail.domain()
    assert domain.provenance["judge_prompts"] == "published"
    assert domain.prompt("judge.user", transcript="T", assertions="A") == " Said: T\n Wanted: A "

    prompts.write_text('{"judge": ')
    with pytest.raises(UsageError, match=r"prompts\.json is unreadable"):
        retail.domain()
