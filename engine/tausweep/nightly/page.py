"""A history as a page: its trend, and the verdict that its last night was given."""

from tausweep.analysis.compare.nights import Baselines
from tausweep.analysis.summary import summarise
from tausweep.analysis.tables.groups import load_all
from tausweep.errors import UsageError
from tausweep.report.blocks import Heading, Note, TableBlock
from tausweep.report.compare.night import night_report
from tausweep.report.html.subject import Subject, Verdict
from tausweep.store.history import History, Night
from tausweep.store.reader import load_run
from tausweep.triage.kinds import explain, failure_kinds

_MOST_NIGHTS = 30


def nights_shown(history: History) -> list[Night]:
    if nights := list(filter(history.has_run, history.nights[-_MOST_NIGHTS:])):
        return nights
    raise UsageError(f"{history.location} has no night yet: `tausweep nightly` runs one.")


def history_subject(history: History) -> Subject:
    nights = nights_shown(history)
    runs = [load_run(history.run_of(night)) for night in nights]
    groups, last = load_all(runs), nights[-1]
    verdict = Verdict([Note(f"There is no verdict yet, as {last.name} is unfinished.")])
    if last.outcome != "incomplete":
        try:
            if last.reference:
                load_run(last.reference)
        except UsageError:
            last.reference = None  # It may be a folder on the machine that ran the night.
        tonight = [group for group in groups if group.run is runs[-1]]
        judged = Baselines(history, last).judge(tonight, failure_kinds)
        outcomes = TableBlock(["Night", "Outcome"], [[n.name, n.outcome] for n in nights], 2)
        compared = judged.comparison.pairs if judged.comparison else []
        verdict = Verdict(
            [*night_report(history, last, judged), Heading("Every night"), outcomes],
            list(zip(judged.pairs, compared, strict=True)),
        )
    return Subject(summarise(groups), verdict, explain)
