"""A domain's twin. All renaming is done here, once, so an episode on it does none."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from tausweep.errors import UsageError
from tausweep.tasks.disguise.fields import Field, Fields, check_declaration
from tausweep.tasks.disguise.renaming import WORD, Renaming, is_unmistakable
from tausweep.tasks.disguise.safety import EquivalenceCheck, Unsafe, check_story
from tausweep.tasks.disguise.story import Story
from tausweep.text import TOKEN
from tausweep.world.database import to_json
from tausweep.world.disguise import Applied, Disguise
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Assertion, Task
from tausweep.world.tool import Tool

Call = TypeVar("Call", Action, Assertion)
Record = tuple[str, str]
_HARD_CODED = Field("ids", "")
_LINKS_FOLLOWED = 3
"""From an order to its customer, and on to the customer's other orders."""


class Disguised(NamedTuple):
    tasks: list[Task]
    left_out: dict[str, str]
    """For each task that cannot be disguised safely, the reason."""


@lru_cache(32)
def twin_of(domain: Domain, seed: int) -> "Twin":
    if domain.disguise is None:
        raise UsageError(
            f"The domain {domain.name} does not declare what may be renamed, so it has no twin: "
            "leave out --disguise, or give its Domain a disguise=Disguise(ids=[...], names=[...])."
        )
    return Twin(domain, domain.disguise, seed)


class Twin:
    def __init__(self, plain: Domain, declared: Disguise, seed: int) -> None:
        self.plain, self._declared, self._fields = plain, declared, Fields(declared)
        self._held: dict[Record, list[str]] = {}
        self._owners: dict[str, Record | None] = {}
        found, others = self._survey()
        schemas = WORD.findall(to_json(plain.schemas))
        fixed = [plain.policy, *plain.policies.values(), *filter(str.islower, schemas)]
        self.renaming = Renaming(seed, found, others, " ".join(fixed))
        self._texts = {text: self.renaming.text(text) for text in others}
        # A text that is nothing but a record's key refers to it, however short it is.
        keys = (key for _, key in self._held if key in others and key in self.renaming.tokens)
        self._texts |= {key: self.renaming.values[key] for key in keys if key in self._owners}
        self.domain = self._domain(found, seed)

    def _survey(self) -> tuple[dict[Field, set[str]], set[str]]:
        """Collect the declared values and the other texts, and note which record holds what."""
        found: dict[Field, set[str]] = defaultdict(set)
        others: set[str] = set()
        held: list[str] = []

        def note(text: str, field: Field | None) -> str:
            (found[field] if field else others).add(text)
            held.append(text)
            return text

        for name, table in self.plain.base.tables.items():
            fields = Fields(self._declared, name)
            for key, record in table.records.items():
                note(key, fields.by_name.get(name))
                fields.changed(record, note)
                self._held[name, key], held = list(dict.fromkeys(held)), []
        found[_HARD_CODED] = set(self._declared.hard_coded)
        check_declaration(self.plain, self._declared, found.keys(), others)
        values = set().union(*found.values())
        for record, texts in self._held.items():
            self._held[record] = [text for text in texts if text in values]
            for value in self._held[record]:
                self._owners[value] = None if value in self._owners else record
        self._owners |= {key: (name, key) for name, key in self._held if key in values}
        return found, others

    def _domain(self, found: dict[Field, set[str]], seed: int) -> Domain:
        plain, values = self.plain, self.renaming.values
        tables = {}
        for name, table in plain.base.tables.items():
            fields = Fields(self._declared, name)
            tables[name] = {
                self._stored(key, fields.by_name.get(name)): fields.changed(record, self._stored)
                for key, record in table.records.items()
            }
            if len(tables[name]) < len(table.records):
                raise UsageError(f"Two keys of {name} would become one: try another --disguise.")
        declared = (v for field in found if field.kind in ("ids", "emails") for v in found[field])
        ids = {token for value in declared for token in TOKEN.findall(value)}
        gone = ids & self.renaming.tokens.keys() - {*self.renaming.tokens.values()}
        applied = Applied(
            **asdict(self._declared),
            seed=seed,
            renamed={old: values[old] for old in self._declared.hard_coded},
            published_ids=sorted(filter(is_unmistakable, gone)),
        )
        figures = ("published", "leaderboard")
        return replace(
            plain,
            data=tables,
            tools=[*map(self._tool, plain.tools)],
            user_tools=[*map(self._tool, plain.user_tools)],
            tasks={split: partial(self._split, split) for split in plain.splits},
            examples=plain.examples and cache(partial(self._examples, plain.examples)),
            generate=None,
            read_tasks=None,
            # No score on a twin stands beside a published one.
            provenance={key: each for key, each in plain.provenance.items() if key not in figures},
            disguise=applied,
        )

    def _stored(self, text: str, field: Field | None) -> str:
        return self.renaming.values[text] if field else self._texts[text]

    def _tool(self, tool: Tool) -> Tool:
        """A description may give a real id or name as its example."""
        story = self.story(())
        schema = self._fields.changed(tool.schema, lambda text, _: story.text(text))
        if schema == tool.schema:
            return tool
        function = tool.function if tool.published else _checked(tool)
        return replace(tool, function=function, published=schema)

    def _split(self, name: str) -> list[Task]:
        return self.disguised(self.plain.split(name)).tasks

    def _examples(self, plain: Callable[[], Sequence[str]]) -> list[str]:
        return [self.story([text]).text(text) for text in plain()]

    def story(self, texts: Iterable[str]) -> Story:
        """The renaming for texts about one customer, who is found by the values that they name."""
        named = [each for text in texts for each in (text, *_spellings(text))]
        own: dict[str, None] = {}
        for _ in range(_LINKS_FOLLOWED):
            owners = (self._owners.get(each) for each in named if self._points_to_a_record(each))
            records = dict.fromkeys(filter(None, owners))
            held = (value for record in records for value in self._held[record])
            named = [value for value in dict.fromkeys(held) if value not in own]
            own |= dict.fromkeys(named)
        return Story(self.renaming, own)

    def _points_to_a_record(self, value: str) -> bool:
        """A key does, and so does an email or an id that one record alone holds."""
        if (owner := self._owners.get(value)) is None:
            return False
        return value == owner[1] or (is_unmistakable(value) and " " not in value)

    def disguised(self, tasks: Iterable[Task]) -> Disguised:
        """Rename tasks of the plain domain, and keep those that mean the same afterwards."""
        found = Disguised([], {})
        for task in tasks:
            try:
                found.tasks.append(self._task(task))
            except Unsafe as reason:
                found.left_out[task.id] = str(reason)
        return found

    def story_of(self, task: Task) -> Story:
        calls: list[Action | Assertion] = [*task.setup, *task.actions, *task.assertions]
        arguments, texts = [dict(call.arguments) for call in calls], [task.instruction]

        def note(text: str, field: Field | None) -> str:
            texts.append(text)
            return text

        self._fields.changed(arguments, note)
        story = self.story(texts)
        self._fields.changed(arguments, story.adopt)
        return story

    def told(self, story: Story, value: Any) -> Any:
        """Rename an action's arguments, or any other value of a story."""
        return self._fields.changed(
            value, lambda text, field: (field and story.values.get(text)) or story.text(text)
        )

    def _shown(self, story: Story, value: Any) -> Any:
        """Rename a tool's result. What comes from the database is renamed as it was there."""

        def renamed(text: str, field: Field | None) -> str:
            if field or text not in self._texts:
                return story.values.get(text) or story.text(text)
            return self._texts[text]

        return self._fields.changed(value, renamed)

    def _task(self, task: Task) -> Task:
        story = self.story_of(task)

        def call(old: Call) -> Call:
            return replace(old, arguments=self.told(story, dict(old.arguments)))

        new = replace(
            task,
            instruction=story.text(task.instruction),
            outputs=tuple(map(story.output, task.outputs)),
            setup=tuple(map(call, task.setup)),
            judged=tuple(map(story.text, task.judged)),
        )
        shown = partial(self._shown, story)
        new = EquivalenceCheck(self.plain, task, self.domain, new, shown).completed(call)
        check_story(task, new, story)
        if task.source is None:
            return new
        source = self.told(story, {key: each for key, each in task.source.items() if key != "id"})
        return replace(new, source={**task.source, **source})


def _spellings(text: str) -> Iterable[str]:
    for token in TOKEN.findall(text):
        yield from (token, f"#{token}")


def _checked(tool: Tool) -> Callable[..., Any]:
    """A tool with a published schema checks no arguments, so the original goes on doing it."""
    call = replace(tool).fetch if tool.fetches else replace(tool).run
    return lambda db, /, **arguments: call(db, arguments)
