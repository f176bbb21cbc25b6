import json
from collections import Counter
from math import comb

import pytest

from tausweep import Task, load_domain
from tausweep.episode.outcomes import Stop
from tausweep.episode.reward import needs_judge
from tausweep.mock.library import Library
from tausweep.mock.request import ApiError, Chat
from tausweep.mock.roles import utterances
from tausweep.mock.roles.mistakes import KINDS, intent
from tausweep.mock.simulation import Simulation
from tests.engine.mock import stage
from tests.engine.mock.stage import play, slip_of
from tests.support import reference, reference_json

NOOP_PASSES = {
    "hotel": 0,
    "airline": 19,
    "retail": 7,
    "tau3-airline": 23,
    "tau3-retail": 6,
    "tau3-telecom": 0,
}
DESK = stage.domain()


def loaded(name):
    if name != "hotel":
        reference()
    return load_domain(name)


def simulation(domain=DESK, **options):
    return Simulation(Library([domain]), **options)


def ask(responder, *texts, label=None, model="reference", roles=("system", "user")):
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    body = json.dumps({"model": model, "messages": messages}).encode()
    return json.loads(responder.answer(Chat(body, label)).message)["content"]


def writes(conversation):
    turns = conversation.transcript
    return [
        (turns[at - 1].message.tool_calls[0].name, turns[at - 1].message.tool_calls[0].arguments)
        for at, turn in enumerate(turns)
        if turn.write and not turn.message.error
    ]


@pytest.mark.parametrize("name", NOOP_PASSES)
async def test_reference_passes_every_task_and_noop_only_those_that_need_nothing(name):
    domain = loaded(name)
    responder, passed = simulation(domain), Counter()
    for task in domain.split():
        for model in ("reference", "noop"):
            passed[model] += (await play(responder, domain, task, model))[1].reward
    assert passed == {"reference": len(domain.split()), "noop": NOOP_PASSES[name]}


@pytest.mark.parametrize("name", NOOP_PASSES)
async def test_a_slip_fails_in_the_way_that_slip_of_names(name):
    domain = loaded(name)
    responder, given = simulation(domain), set()
    for task in [*domain.split()[::16], domain.split()[3]]:
        right = writes((await play(responder, domain, task))[0])
        names = [name for name, _ in right]
        for model in (f"slip-1-{kind}" for kind in KINDS):
            conversation, score = await play(responder, domain, task, model, judged=False)
            kind, made = slip_of(domain, task, f"mock/{model}", 0), writes(conversation)
            given.add(kind)
            assert score.reward == 0
            assert (conversation.stop == Stop.MAX_STEPS) == (kind == "out_of_steps")
            if kind == "wrong_argument":
                assert made != right
                assert [name for name, _ in made] == names
            elif kind == "missing_information":
                assert made == right
            elif kind == "partial_resolution":
                assert 0 < len(made) < len(right)
            elif kind == "wrong_decision":
                assert {c.name for c in conversation.called} - {a.name for a in task.actions}
    assert given >= {"wrong_argument", "wrong_decision", "partial_resolution", "out_of_steps"}


async def test_episodes_fail_exactly_when_given_a_slip_whatever_their_order():
    outcomes = {}
    for trials in (range(12), reversed(range(12))):
        responder = simulation(seed=5, slip=0.5)
        for trial in trials:
            for task in DESK.split():
                conversation, score = await play(responder, DESK, task, "any-name", trial)
                slip = slip_of(DESK, task, "any-name", trial, seed=5, slip=0.5)
                assert score.reward == (slip is None)
                transcript = conversation.transcript
                assert outcomes.setdefault((task.id, trial), transcript) == transcript
    assert len({turns[-1].message.text for turns in outcomes.values()}) > 1


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.7])
def test_the_rate_holds_on_average_and_some_tasks_are_harder(rate):
    tasks = [Task(str(number), "") for number in range(1500)]
    passes = [
        sum(not intent(DESK, task, f"slip-{rate}", trial, 0, 0.0).kinds for trial in range(8))
        for task in tasks
    ]
    assert sum(passes) / 8 / len(tasks) == pytest.approx(1 - rate, abs=0.03)
    pass_hat_8 = sum(comb(count, 8) for count in passes) / len(tasks)
    assert pass_hat_8 > 1.4 * (1 - rate) ** 8


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    "participants",
    [{"agent": "act"}, {"agent": "react"}]
    + [{"customer": name} for name in ("react", "verify", "reflection")],
    ids=str,
)
@pytest.mark.parametrize("name", ["hotel", "airline"])
async def test_text_strategies(name, participants, labelled):
    domain = loaded(name)
    responder = simulation(domain)
    for task in domain.split()[::10]:
        for model, reward in (("reference", 1), ("slip-1", 0)):
            _, score = await play(responder, domain, task, model, labelled=labelled, **participants)
            assert score.reward == reward


@pytest.mark.parametrize("task_id", ["short", "long", "copy 2"])
async def test_without_a_label_the_longest_instruction_or_any_of_equal_effect_is_played(task_id):
    persona = "You are in a hurry."
    task = DESK.task(task_id)
    _, score = await play(simulation(), DESK, task, labelled=False, persona=persona)
    assert score.reward == 1


async def test_tasks_that_share_an_instruction_need_the_label():
    for task in (DESK.task("twin/a (1)"), DESK.task("twin b")):
        assert (await play(simulation(), DESK, task))[1].reward == 1
        with pytest.raises(ApiError, match="X-Tausweep-Episode") as error:
            await play(simulation(), DESK, task, labelled=False)
        assert error.value.response.status == 428


async def test_without_a_label_trials_are_handed_out_in_turn():
    responder, task = simulation(), DESK.task("long")
    rewards = [
        (await play(responder, DESK, task, "slip-0.5", labelled=False))[1].reward for _ in range(30)
    ]
    assert rewards == [slip_of(DESK, task, "slip-0.5", trial) is None for trial in range(30)]
    assert set(rewards) == {0, 1}


async def test_the_agent_looks_up_confirms_and_answers():
    conversation, _ = await play(simulation(), DESK, DESK.task("long"))
    assert [c.name for c in conversation.called] == ["get_loan", "renew", "renew"]
    assert conversation.transcript[0].message.text == "Hello! I want to renew L1."
    assert "renew (loan id: L2, weeks: 2)" in conversation.said[1]
    assert "77" in conversation.said[-1]


def test_the_opening_never_holds_a_stop_token():
    task = Task("0", "You want a refund. When you want to go, write ###STOP###.")
    assert utterances.opening(task) == "Hello! I want a refund."


async def test_the_judge_goes_by_the_transcript():
    domain = loaded("tau3-retail")
    responder = simulation(domain)
    task = next(t for t in domain.split() if len(t.judged) > 1 and len(t.actions) > 5)
    for labelled in (True, False):
        for model in ("reference", "noop", "slip-1-wrong_argument"):
            conversation, score = await play(responder, domain, task, model, labelled=labelled)
            assert needs_judge(conversation)
            verdicts = [check.passed for check in score.checks if check.kind == "judge"]
            assert verdicts == [model == "reference"] * len(task.judged)


def test_the_reflector_gives_one_response():
    question = DESK.prompt("user.reflect", transcript="System: You need a person.", response="Hi")
    assert ask(simulation(), question, roles=["user"]).count("Response:") == 1


def test_a_simulator_with_no_task_yet_gets_answers_in_its_format():
    prompts = reference_json("tau1/prompts.json")["user"]
    assert ask(simulation(), prompts["system"], prompts["greeting"]) == "Hello."
    assert ask(simulation(), prompts["react_system"], "Hi!").endswith("User Response:\nHello.")
    assert ask(simulation(), prompts["verify"], roles=["user"]) == "true"


def test_upstreams_fault_requests_get_answers_that_it_can_parse():
    classified = Counter()
    for exchange in reference_json("tau1/fault_requests.json.gz")["exchanges"]:
        request = exchange["request"]
        texts = [message["content"] for message in request["messages"]]
        answer = ask(simulation(), *texts)
        assert ask(simulation(), "\n\n".join(texts), roles=["user"])[:5] == answer[:5]
        if request["response_format"]["type"] == "json_object":
            letter = json.loads(answer)["classification"]
            assert f"\n{letter}. " in texts[1].rpartition("Choices:")[2]
            classified[letter] += 1
        else:
            assert answer.startswith("Simulated")
    assert classified["B"]


@pytest.mark.parametrize(
    ("model", "hint"),
    [("slip-2", "0 to 1"), ("slip-", "0 to 1"), ("slip-0.3-wrong_arg", "'wrong_argument'")],
)
async def test_a_mistyped_model_is_refused(model, hint):
    with pytest.raises(ApiError, match=hint):
        await play(simulation(), DESK, DESK.task("short"), model)


@pytest.mark.parametrize("label", ["desk/test/other/0", "hotel/test/0/0", "desk/test/long/0"])
def test_a_task_that_the_mock_lacks_is_refused_with_the_remedy(label):
    with pytest.raises(ApiError, match="--tasks"):
        ask(simulation(), "You want something new.", DESK.rules.greeting, label=label)


def test_a_label_cannot_name_a_file(tmp_path):
    (tmp_path / "domain.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(ApiError):
        Library().labelled(str(tmp_path), "test", "0")
    assert not (tmp_path / "ran").exists()
