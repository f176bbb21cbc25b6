"""Build twins of the published domains with many seeds, and look for faults in each.

    python checks/disguise.py [SEEDS]

It prints a line for each domain, and exits 1 if any twin has a fault or took 2 s to build. The
values that must be gone are found here by their form, and not by the domains' declarations.
"""

import json
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from tausweep import Domain, Task, load_domain
from tausweep.episode.reward import score
from tausweep.episode.strategies.scripted import replay, script
from tausweep.tasks.disguise.twin import Disguised, Twin, twin_of

DOMAINS = ("retail", "airline", "tau3-retail", "tau3-airline", "tau3-telecom")
MOST_SECONDS = 2.0
_FORMS = re.compile(
    r"""[\w.]+@example\.\w+ | \b[a-z]+(?:_[a-z]+)*_\d{2,}\b | \bW\d{7}\b | \bHAT\d{3}\b
    | \b\d{10,}\b | \b[CLDBP]\d{4}\b | \b\d{3}-\d{3}-\d{4}\b""",
    re.VERBOSE,
)
_FIELDS = re.compile(
    r'"(?:first_name|last_name|full_name|address1|address2|street|zip|zip_code|reservation_id)": '
    r'"([^"]+)"'
)
_CARDS = re.compile(
    r'(?:last_four\\?": \\?"|last_4\\?": \\?"|ending in |your (?=\d{4} card))(\d{4})\b'
)
_HARD_CODED = ("HATHAT", "HATHAU", "HATHAV", "certificate_3221322", "B1234321")
_WORDS = re.compile(r"\w+(?:[-.@]\w+)*")


def tables(domain: Domain) -> str:
    return json.dumps({name: dict(table.records) for name, table in domain.base.tables.items()})


@cache
def published(domain: Domain) -> tuple[set[str], set[str]]:
    """Its ids, names, emails, addresses and phone numbers, and then its cards' last digits."""
    text = tables(domain)
    forms = _FORMS.findall(" ".join(set(_WORDS.findall(text))))
    return {*forms, *_FIELDS.findall(text), *_HARD_CODED}, {*_CARDS.findall(text)}


def survivors(plain: Domain, text: str) -> set[str]:
    values, cards = published(plain)
    words = _WORDS.findall(text.replace("\\n", " "))
    starts = {value.split()[0] for value in values if " " in value}
    places = [at for at, word in enumerate(words) if word in starts]
    phrases = {" ".join(words[at : at + n]) for n in (2, 3) for at in places}
    distinct = set(words)
    forms = _FORMS.findall(" ".join(distinct))
    return (values & {*distinct, *phrases, *forms}) | (cards & {*_CARDS.findall(text)})


def visible(twin: Domain, tasks: list[Task]) -> str:
    """All that an agent, a customer or a judge can be shown."""
    # Each text once, which keeps the search short.
    stored = dict.fromkeys(re.findall(r'"[^"]*"(?:: "[^"]*")?', tables(twin)))
    texts = [*stored, json.dumps(twin.schemas), twin.policy, *twin.policies.values()]
    texts += [*twin.prompts.values(), *(twin.examples() if twin.examples else ())]
    for task in tasks:
        texts += [task.instruction, *task.outputs, *task.judged]
        texts += [json.dumps(dict(action.arguments)) for action in (*task.setup, *task.actions)]
        texts += [result.text for result in twin.goal(task).results]
    return " | ".join(dict.fromkeys(texts))


def rewards(domain: Domain, task: Task) -> tuple[float, float]:
    """Those of the reference agent, and of one that does nothing."""
    played = (script(domain, task.actions, task.outputs), script(domain, (), ()))
    reference, noop = (score(replay(domain, task, lines)).reward for lines in played)
    return reference, noop


def faults(twin: Twin, made: Disguised) -> Iterator[str]:
    yield from (f"task {task} is left out: {why}" for task, why in made.left_out.items())
    for task in made.tasks:
        wanted = 1.0, rewards(twin.plain, twin.plain.task(task.id))[1]
        if (got := rewards(twin.domain, task)) != wanted:
            yield f"task {task.id} gives the reference and noop {got}, and not {wanted}"
    if left := survivors(twin.plain, visible(twin.domain, made.tasks)):
        yield f"these survive: {', '.join(sorted(left)[:20])}"


def main(seeds: int) -> int:
    failed = False
    for name in DOMAINS:
        loaded, slowest, count = load_domain(name), 0.0, 0
        for seed in range(seeds):
            plain = replace(loaded)  # with no goal worked out yet
            tasks, _ = plain.split(), plain.base
            began = time.process_time()
            twin = twin_of(plain, seed)
            made = twin.disguised(tasks)
            slowest = max(slowest, time.process_time() - began)
            for fault in faults(twin, made):
                print(f"{name}, seed {seed}: {fault}")
                count += 1
            twin_of.cache_clear()
            published.cache_clear()
        print(f"{name}: {count} faults in {seeds} twins; the slowest took {slowest:.2f} s of CPU")
        failed = failed or count > 0 or slowest >= MOST_SECONDS
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 20))
