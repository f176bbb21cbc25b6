"""States hash alike exactly when τ-bench's rule calls them equal."""

import copy
import hashlib
import random
from collections import Counter

import pytest

from tausweep import Domain
from tausweep.world.diff import differences
from tausweep_domains.tau1.canonical import canonical
from tausweep_domains.tau1.upstream_hash import upstream_hash

NUMBERS = [0, 0.0, -0.0, False, 1, True, 2, 2.0, 10**16, 1e16, 2**64, 2.0**64, 0.1 + 0.2, 0.3]
ODD = [None, float("nan"), float("inf"), -float("inf"), "2", "null", "{}", '[["', "\ud800", "é"]
BASE = {
    "users": {"a": {"n": 2, "tags": []}, "b": {"n": 2.0, "tags": [{"a": 1, "b": {}}]}},
    "orders": {"a": {"n": 2, "tags": []}},
}


def rule(value):
    """The benchmark's comparison, done the slow way."""

    def tuples(item):
        if isinstance(item, dict):
            item = sorted(item.items())
        return tuple(map(tuples, item)) if isinstance(item, list | tuple) else item

    return repr(tuples(value))


def any_value(draw, depth=2):
    kind, size = draw.randrange(4 if depth else 1), draw.randrange(3)
    if kind == 0:
        return draw.choice(NUMBERS + ODD)
    items = [any_value(draw, depth - 1) for _ in range(size)]
    pairs = [[draw.choice("abé"), item] for item in items]
    return [items, pairs, dict(pairs)][kind - 1]


def respelled(draw, value):
    """A value that the benchmark calls equal, or now and then one that is only nearly so."""
    if draw.random() < 0.04:
        return value[::-1] if isinstance(value, list) else any_value(draw, 0)
    if isinstance(value, dict):
        pairs = [[key, respelled(draw, value[key])] for key in sorted(value)]
        return pairs if draw.random() < 0.3 else dict(draw.sample(pairs, len(pairs)))
    if isinstance(value, list):
        return [respelled(draw, item) for item in value] or draw.choice([[], {}])
    return float(repr(value)) if isinstance(value, float) else value


def test_values_fall_into_the_same_classes_as_under_the_rule():
    draw = random.Random(1)
    values = [any_value(draw, 3) for _ in range(5_000)]
    values += [respelled(draw, value) for value in values]
    both = {(rule(value), canonical(value)) for value in values}
    assert len(both) == len({text for text, _ in both}) == len({ours for _, ours in both})
    assert 1_000 < len(both) < len(set(map(repr, values)))


@pytest.mark.parametrize(
    ("left", "right", "equal"),
    [
        ({"b": [], "a": 1}, [["a", 1], ["b", {}]], True),
        ({"b": 2, "a": 1}, [["b", 2], ["a", 1]], False),
        ({"a": 1}, [["a", 1], ["a", 1]], False),
        ([float("nan")], [None], False),
        (["\ud83d\ude00"], ["😀"], False),
        ([10**5000], [10**5000], True),
        ([10**5000], [10**5000 + 1], False),
    ],
)
def test_edges(left, right, equal):
    assert (canonical(left) == canonical(right)) is equal


def any_edit(draw):
    place = draw.choice(list(BASE)), draw.choice("abc")
    action = draw.choice(["set", "set", "append", "replace", "restore", "delete"])
    return action, *place, draw.choice(["n", "x"]), any_value(draw)


def apply(tables, open_record, edit):
    action, table, key, field, value = copy.deepcopy(edit)
    if action == "restore" and key in BASE[table]:
        tables[table][key] = copy.deepcopy(BASE[table][key])
    elif action == "replace" or key not in tables[table]:
        tables[table][key] = {"n": value, "tags": []}
    elif action == "set":
        open_record(tables[table], key)[field] = value
    elif action == "append":
        open_record(tables[table], key)["tags"].append(value)
    else:
        del tables[table][key]


def play(domain, edits):
    world, deep_copy = domain.new_world(), copy.deepcopy(BASE)
    for edit in edits:
        apply(world.db, lambda table, key: table.edit(key), edit)
        apply(deep_copy, dict.get, edit)
    return world, rule(deep_copy)


def test_overlays_hash_alike_and_show_no_difference_exactly_when_deep_copies_are_equal():
    data = copy.deepcopy(BASE)
    domain = Domain(name="toy", policy="", tools=(), data=data, tasks=(), canonical=canonical)
    draw, outcomes = random.Random(2), Counter()
    for _ in range(2_500):
        edits = [any_edit(draw) for _ in range(draw.randrange(7))]
        others = [(*edit[:-1], respelled(draw, edit[-1])) for edit in edits if draw.random() < 0.9]
        if draw.random() < 0.3:
            draw.shuffle(others)
        (left, left_text), (right, right_text) = play(domain, edits), play(domain, others)
        equal = left_text == right_text
        outcomes[equal] += 1
        assert (left.hash() == right.hash()) == equal, (edits, others)
        assert bool(differences(left.db, right.db, canonical)) != equal, (edits, others)
        assert upstream_hash(left) == hashlib.sha256(left_text.encode()).hexdigest(), edits
    assert min(outcomes[True], outcomes[False]) > 500
    assert repr(data) == repr(BASE)
