"""Whatever the order of replies, parts and crashes, the journal holds what Parquet does not."""

import errno
import os
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tausweep.store.journal import Entry, Journal, journal_line, read_line

episodes = st.integers(0, 7).map(lambda number: f"{number:016x}")
steps = st.lists(
    st.tuples(st.sampled_from(["reply"] * 4 + ["store", "crash"]), episodes), max_size=60
)


def entry(episode, occurrence):
    return Entry(
        episode, 0, "request", occurrence, "agent", 1.5, 0.0, 0.0, 0.2, 1, 0, 0, None, False
    )


def line(episode, occurrence):
    return journal_line(tuple(entry(episode, occurrence)), b'{\n\t"a": "\\n"\r\n}')


@given(steps)
def test_unfinished_episodes_keep_every_reply_and_finished_ones_leave_nothing(steps):
    with tempfile.TemporaryDirectory() as name:
        folder, unfinished, stored = Path(name), {}, set()
        journal = Journal(folder)
        for number, (step, episode) in enumerate([*steps, ("crash", None)]):
            if step == "reply" and episode not in stored:
                unfinished.setdefault(episode, []).append(line(episode, number))
                journal.append(episode, unfinished[episode][-1])
                journal.commit()
            elif step == "store":
                stored.add(episode)
                unfinished.pop(episode, None)
                journal.rotate()
                journal.release([episode])
            elif step == "crash":
                with max(folder.iterdir()).open("ab") as torn:
                    torn.write(line("f" * 16, number)[:-9])
                journal.close()
                journal = Journal(folder)
                journal.release(stored)
                kept = {e: sorted(lines) for e, lines in journal.loaded.items() if e not in stored}
                assert kept == {e: sorted(lines) for e, lines in unfinished.items()}
        journal.release(unfinished)
        journal.close()
        assert list(folder.iterdir()) == []


def test_the_last_episode_of_a_segment_is_copied_forward_only_once_it_has_stopped(tmp_path):
    journal, (last, *others) = Journal(tmp_path), [f"{number:016x}" for number in range(8)]
    for episode in (last, *others):
        journal.append(episode, line(episode, 0))
    journal.rotate()
    journal.append(last, line(last, 1))
    journal.release(others)
    assert (tmp_path / "00000001.log").exists()
    journal.rotate()
    journal.release([])
    journal.close()
    kept = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert kept in (line(last, 0) + line(last, 1), line(last, 1) + line(last, 0))


def test_a_disk_that_fills_during_one_write_of_many_lines_keeps_each_once(tmp_path, monkeypatch):
    journal, write = Journal(tmp_path), os.write
    journal.reserve_space()
    room = (tmp_path / "reserve").stat().st_size + 600_000

    def write_what_fits(descriptor, data):
        if (free := room - sum(file.stat().st_size for file in tmp_path.iterdir())) <= 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data[:free])

    ids = [f"{number:016x}" for number in range(300)]
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_what_fits)
        for episode in ids:
            journal.append(episode, journal_line(tuple(entry(episode, 0)), b"1" * 5000))
        journal.commit()
        journal.close()
    assert journal.failure
    (reopened := Journal(tmp_path)).close()
    assert sorted(reopened.loaded) == ids


def test_a_line_reads_back():
    found, body = read_line(line("0" * 16, 3))
    assert found == entry("0" * 16, 3)
    assert body.split() == [b"{", b'"a":', b'"\\n"', b"}"]


def test_lines_that_a_crash_left_twice_or_garbled_are_read_once_or_not_at_all(tmp_path):
    good = line("0" * 16, 0)
    (tmp_path / "00000001.log").write_bytes(good + b"\0" * 40 + b"\n" + good[:30] + b"x\t{}\n")
    (tmp_path / "00000002.log").write_bytes(good)
    journal = Journal(tmp_path)
    journal.close()
    assert journal.loaded == {"0" * 16: [good]}
