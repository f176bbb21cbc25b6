"""The replies that were paid for in episodes that are not scored, which only the journal holds."""

from contextlib import suppress

from tausweep.store.journal import Entry, read_line, whole_lines
from tausweep.store.reader import Run


def unscored_costs(run: Run) -> list[float | None]:
    """Give each such reply's cost. A mirror has no journal, and so none."""
    # A set, as a crash while lines are copied forward leaves them twice.
    entries: set[Entry] = set()
    for segment in (run.path / "journal").glob("*.log"):
        with suppress(FileNotFoundError):  # A live run deletes segments.
            for line in whole_lines(segment):
                with suppress(ValueError, TypeError):  # A power cut damages lines.
                    entries.add(read_line(line)[0])
    scored = set(run.read(["episode_id"])["episode_id"].to_pylist()) if entries else set()
    replies = (entry for entry in entries if str(entry.by) != "tool")
    return [entry.cost for entry in replies if entry.episode_id not in scored]
