import gzip
import json
from collections import Counter

import pytest

from tausweep import UsageError, load_domain
from tausweep.cli.sweeps.mock import RECORDED
from tausweep.mock.library import Library
from tausweep.mock.replay import Recording, Replay, read_recordings
from tausweep.mock.request import Chat
from tests.engine.mock.stage import play
from tests.support import reference, reference_json

ENTRY = {"task_id": 3.0, "traj": [{"role": "user", "content": "Grüß dich"}]}


@pytest.mark.parametrize("labelled", [True, False])
async def test_every_four_trials_give_the_recorded_rewards(labelled):
    recorded = reference_json(RECORDED)
    domain = load_domain("airline")
    responder, passed = Replay(read_recordings(RECORDED), Library([domain])), Counter()
    for trial in range(8):
        for task in domain.split():
            conversation, score = await play(responder, domain, task, "gpt-4o", trial, labelled)
            index = int(conversation.transcript[0].message.text.split("(ref ")[1].split(".")[0])
            assert (task.id, score.reward) == tuple(
                participants(recorded[index][key])
                for participants, key in ((str, "task_id"), (float, "reward"))
            )
            passed[index] += 1
    assert passed == dict.fromkeys(range(200), 2)


def test_any_task_hands_out_the_recordings_in_turn():
    recordings = [Recording(task_id, f"Task {task_id}.", [], []) for task_id in "ab"]
    responder = Replay(recordings, Library(), any_task=True)
    chat = Chat(b'{"model": "m", "messages": [{"role": "system", "content": "New."}]}', None)
    said = [json.loads(responder.answer(chat).message)["content"] for _ in range(3)]
    assert said == ["Task a. (ref 0.0)", "Task b. (ref 1.1)", "Task a. (ref 0.2)"]


def test_a_file_is_read_as_the_data_folders_is():
    assert read_recordings(str(reference(RECORDED))) == read_recordings(RECORDED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["a.json", "a.JSON.GZ"])
def test_a_file_may_be_saved_again_and_hold_episodes_that_raised(tmp_path, name, encoding):
    entries = [ENTRY, {"task_id": 4, "traj": []}]
    content = json.dumps(entries, ensure_ascii=False).encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(content) if "GZ" in name else content)
    assert [r[:2] for r in read_recordings(str(tmp_path / name))] == [("3", "Grüß dich")]


@pytest.mark.parametrize("content", ["", "[]", "7", '{"a": 1}', json.dumps([ENTRY])[:-9], None])
def test_other_files_are_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "a.json").write_text(content)
    with pytest.raises(UsageError, match=r"a\.json"):
        read_recordings(str(tmp_path / "a.json"))
