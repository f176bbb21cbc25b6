"""The importer, on a small imitation of upstream's repository, and the task-file reader."""

import ast
import json

import pytest

from tausweep import Action, Task, UsageError
from tausweep_domains.tau1.source import SOURCE, SPLITS, TABLES, build
from tausweep_domains.tau1.tasks import read_tasks
from tausweep_domains.tau1.templates import template
from tests.support import reference

TRAP = "raise SystemExit('this file was run')\n"
TASKS = """
from somewhere import Action, Task
ANY_NAME = [
    Task(annotator=1, user_id="zoë", instruction="Pay " "up.", outputs=["4"],
         actions=[Action(name="pay", kwargs={"sum": 2.0, "bags": [-2, {"a": None}]})]),
]
"""
TOOL = """
class Some:
    def invoke(data):
        return data
    def get_info():
        return {"name": "%s"}
"""
CODE = {
    "tau_bench/types.py": "RESPOND_ACTION_NAME = 'say'\nRESPOND_ACTION_FIELD_NAME = 'text'",
    "tau_bench/envs/user.py": """
class ReactUserSimulationEnv:
    def build_system_prompt(self):
        return f"think{shown}"
class LLMUserSimulationEnv:
    def build_system_prompt(self):
        instruction_display = ("<" + brief + ">") if brief else ""
        return f"play{shown}"
    def reset(self):
        self.messages = [{"content": self.system()}, {"content": "Hi"}]
def verify():
    prompt = f"check {t} {r}"
def reflect():
    prompt = f"mend {t} {r}"
""",
    "tau_bench/agents/chat_react_agent.py": """
class ChatReActAgent:
    def __init__(self):
        self.prompt = wiki + "|" + dumps(tools) + how
    def solve(self):
        if True:
            obs = first
            obs = "got " + obs
        obs = last
REACT_INSTRUCTION = f"{{{RESPOND_ACTION_NAME}}}"
ACT_INSTRUCTION = f"{RESPOND_ACTION_FIELD_NAME}!"
""",
    "tau_bench/agents/few_shot_agent.py": """
class FewShotToolCallingAgent:
    def solve(self):
        shots = join([f"{i + 1}: {shown}" for i in all])
        system = f"{self.wiki}/{shots}"
""",
    "auto_error_identification.py": """
def context_description():
    if actions:
        return "A"
    return "O"
def display_context():
    context = f"[{brief}]"
    context += f"o{outputs}"
    context += f"a{show(actions)}{talk}"
def outer():
    def assign_fault():
        ask(instruction=f"{intro} who?", options=["x", "y"])
        ask(instruction=f"{intro} why {who.value}?")
    def get_fault_type():
        ask(instruction=f"{intro} what?", options=["z"])
        ask(instruction=f"{intro} how {kind.value}?")
""",
    "tau_bench/model_utils/model/chat.py": """
def force_json_prompt():
    return f"{text} JSON"
def build_classify_state():
    input_text = force_json_prompt(f"{q}/{t}/{c}", other=1)
    messages = [Message(role=1, content="Sort.")]
""",
}


@pytest.fixture(scope="module")
def built():
    upstream = dict.fromkeys(SOURCE.pins, '{"b": 2.0, "a": 2}')
    upstream |= {path: TRAP + code for path, code in CODE.items()}
    for domain in TABLES:
        files = {f"tasks_{split}.py": TASKS for split in SPLITS[domain]} | {
            "tools/__init__.py": "from .a import A\nfrom .b import B\nALL_TOOLS = [B, A]",
            "tools/a.py": TOOL % "a",
            "tools/b.py": TOOL % "b",
        }
        upstream |= {f"tau_bench/envs/{domain}/{name}": TRAP + code for name, code in files.items()}
    return build({path: text.encode() for path, text in upstream.items()})


def test_tasks_tools_and_tables_keep_their_values_and_order(built):
    action = {"name": "pay", "kwargs": {"sum": 2.0, "bags": [-2, {"a": None}]}}
    task = {"user_id": "zoë", "instruction": "Pay up.", "actions": [action], "outputs": ["4"]}
    tables = {table: {"b": 2.0, "a": 2} for table in ("orders", "products", "users")}
    assert repr(json.loads(built["retail/tasks-dev.json"])) == repr([task])
    assert repr(json.loads(built["retail/db.json.gz"])) == repr(tables)
    assert json.loads(built["airline/tools.json"]) == [{"name": "b"}, {"name": "a"}]


def test_prompts_become_templates(built):
    prompts = json.loads(built["prompts.json"])
    assert prompts["user"] == {
        "greeting": "Hi",
        "instruction_block": "<${instruction}>",
        "system": "play${instruction_block}",
        "react_system": "think${instruction_block}",
        "verify": "check ${transcript} ${response}",
        "reflect": "mend ${transcript} ${response}",
    }
    assert prompts["agent"] == {
        "text_system": "${policy}|${tools}${instruction}",
        "react_instruction": "{say}",
        "act_instruction": "text!",
        "tool_output": "got ${observation}",
        "few_shot_system": "${policy}/${examples}",
        "few_shot_example": "${number}: ${display}",
    }
    assert prompts["fault"] == {
        "intro_actions": "A",
        "intro_outputs": "O",
        "context_head": "[${instruction}]",
        "context_outputs": "o${outputs}",
        "context_actions": "a${actions}${trajectory}",
        "author_question": "${intro} who?",
        "author_options": ["x", "y"],
        "author_describe": "${intro} why ${author}?",
        "type_question": "${intro} what?",
        "type_options": ["z"],
        "type_describe": "${intro} how ${fault_type}?",
        "classify_system": "Sort.",
        "classify_user": "${question}/${context}/${choices}",
        "json_suffix": "${text} JSON",
    }


def test_an_expression_used_twice_is_one_placeholder():
    node = ast.parse("f'{a}{b}' + a", mode="eval").body
    assert template(node, "x", "y") == "${x}${y}${x}"


def test_pins_and_file_names_are_the_reference_folders(built):
    lines = reference("tau1/upstream.sha256").read_text().splitlines()
    assert {path: checksum for checksum, path in map(str.split, lines)} == SOURCE.pins
    assert len(built) == 15
    assert [name for name in built if not reference(f"tau1/{name}").is_file()] == []


ENTRY = {
    "user_id": "u",
    "instruction": "Go.",
    "actions": [{"name": "pay", "kwargs": {"n": 1}}],
    "outputs": [],
}


def test_a_published_task_list_is_numbered_by_position():
    actions = (Action("pay", {"n": 1}),)
    assert read_tasks([ENTRY, ENTRY]) == [Task("0", "Go.", actions), Task("1", "Go.", actions)]


@pytest.mark.parametrize("parsed", [None, [], [1], ENTRY, [ENTRY | {"id": "a"}], [{"other": 1}]])
def test_other_formats_are_left_to_other_readers(parsed):
    assert read_tasks(parsed) is None


@pytest.mark.parametrize(
    "fault", [{"instruction": None}, {"actions": [{"name": "pay"}]}, {"outputs": [4]}]
)
def test_a_malformed_task_is_named_with_its_field(fault):
    with pytest.raises(UsageError, match=f"Task 1 .* needs `{next(iter(fault))}`"):
        read_tasks([ENTRY, ENTRY | fault])
