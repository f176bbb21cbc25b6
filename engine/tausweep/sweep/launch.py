"""One launch of a sweep: open its folder, play what is left, and close it whatever happens."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from tausweep.messages import Json
from tausweep.store import record
from tausweep.store.writer import RunWriter, check_is_free, now
from tausweep.sweep.books import Books
from tausweep.sweep.estimate import guess
from tausweep.sweep.local import LocalPlayers
from tausweep.sweep.progress import Allowance, Progress
from tausweep.sweep.resuming import take_stock
from tausweep.sweep.sweep import Sweep
from tausweep.version import __version__

INTERRUPTED = "It was interrupted."
_TICK_SECONDS = 0.02
_GRACE, _GRACE_PAST_DEADLINE = 20.0, 5.0


class Players(Protocol):
    """Whatever plays the episodes: this process, or Ray's workers."""

    workers: int

    @property
    def requests_on_their_way(self) -> int: ...

    @property
    def exhausted(self) -> bool:
        """Nothing more can be scored."""

    def grace(self, least: float) -> float:
        """How long to wait, after a halt, for the replies on their way."""

    async def advance(self, seconds: float) -> None:
        """Start what can be started, and let about this long pass."""

    def halt(self, reason: str) -> None: ...

    async def close(self) -> None:
        """Abandon what is still in flight."""

    def endpoints(self) -> dict[str, Json]: ...

    def simulated(self) -> set[str]: ...


class Launch:
    def __init__(
        self,
        sweep: Sweep,
        notify: Callable[[str], None],
        on_progress: Callable[[Progress], None] = lambda progress: None,
    ) -> None:
        self.sweep, self.notify, self.on_progress = sweep, notify, on_progress
        self.progress = Progress(sweep.episodes)
        self.interruptions = 0
        self._books: Books | None = None
        self._cpu_before = 0.0

    @property
    def complete(self) -> bool:
        return self.progress.scored == self.progress.planned

    def interrupt(self) -> None:
        """The first time, wait for the replies on their way. The second time, do not."""
        self.interruptions += 1
        if self._books:
            self._books.halt(INTERRUPTED)
            if self.interruptions == 1 and self.progress.in_flight:
                self.notify(
                    "Stopping once the replies on their way are in. Ctrl-C again stops now."
                )

    async def play(self) -> None:
        sweep = self.sweep
        players_for = _players_for(sweep)
        writer = RunWriter(sweep.path, sweep.providers.client.redact)
        try:
            books = self._open_books(writer)
            players = players_for(sweep, books)
            entry = self._begin(books, players)
            try:
                await self._supervise(books, players)
            finally:
                await players.close()
                self._end(books, players, entry)
        finally:
            writer.close()

    def _open_books(self, writer: RunWriter) -> Books:
        sweep, settings = self.sweep, self.sweep.settings
        if sweep.earlier:
            take_stock(sweep.reopened(), writer.journal, sweep.plan, self.progress)
        else:
            check_is_free(sweep.path)
        costs = [sum(use.cost or 0.0 for use in guess(each).values()) for each in sweep.plan]
        allowance = Allowance(self.progress, settings.budget, settings.deadline, max(costs))
        self._books = Books(writer, sweep.plan, allowance, self.notify)
        return self._books

    def _begin(self, books: Books, players: Players) -> record.Launch:
        sweep, writer = self.sweep, books.writer
        books.on_halt = players.halt
        books.on_their_way = lambda: players.requests_on_their_way
        entry = record.Launch(
            version=__version__,
            started=now(),
            concurrency=sweep.settings.concurrency,
            workers=players.workers,
        )
        sweep.record.launches.append(entry)
        self._bring_up_to_date(entry, players)
        try:
            files = {name: file for planned in sweep.plan for name, file in planned.files.items()}
            writer.write_record(sweep.record, files)
        except OSError as error:
            raise writer.unwritable(error) from None
        writer.journal.reserve_space()
        writer.log.info("launched", planned=self.progress.planned, scored=self.progress.scored)
        self._cpu_before = time.process_time()
        return entry

    async def _supervise(self, books: Books, players: Players) -> None:
        halted_at = None
        while not players.exhausted and self.interruptions < 2:
            if self.interruptions:
                books.halt(INTERRUPTED)
            books.check_limits()
            await players.advance(_TICK_SECONDS)
            books.writer.tick()
            self.on_progress(self.progress)
            if books.withheld and not self.progress.in_flight:
                books.halt(books.withheld)
            if books.learned_models:
                books.learned_models = False
                self._save(books, players, self.sweep.record.launches[-1])
            if books.halted:
                halted_at = halted_at or time.monotonic()
                if time.monotonic() - halted_at > self._grace(players):
                    return

    def _grace(self, players: Players) -> float:
        past_deadline = self.progress.elapsed >= (self.sweep.settings.deadline or float("inf"))
        return players.grace(_GRACE_PAST_DEADLINE if past_deadline else _GRACE)

    def _end(self, books: Books, players: Players, entry: record.Launch) -> None:
        writer, progress = books.writer, self.progress
        writer.drain()
        progress.scored -= writer.unstored
        books.check_limits()
        if books.halted and not self.complete:
            books.stop(books.halted)
        entry.ended, entry.stopped = now(), books.stopped
        entry.cpu_seconds += time.process_time() - self._cpu_before
        writer.log.info(
            "ended", scored=progress.scored, requests=progress.requests, spent=progress.spent
        )
        self._save(books, players, entry)
        self.on_progress(progress)

    def _save(self, books: Books, players: Players, entry: record.Launch) -> None:
        self._bring_up_to_date(entry, players)
        # On a full disk, the record that is there already is enough to resume from.
        with suppress(OSError):
            books.writer.write_record(self.sweep.record)

    def _bring_up_to_date(self, entry: record.Launch, players: Players) -> None:
        entry.peak_in_flight, entry.endpoints = self.progress.peak_in_flight, players.endpoints()
        simulated = players.simulated()
        for planned in self.sweep.plan:
            if any(model.endpoint.name in simulated for model in planned.models.values()):
                planned.setup.simulated = True


def _players_for(sweep: Sweep) -> Callable[[Sweep, Books], Players]:
    if sweep.settings.ray or (sweep.settings.workers or 1) > 1:
        from tausweep.sweep.cluster import players_for

        return players_for(sweep)
    return LocalPlayers
