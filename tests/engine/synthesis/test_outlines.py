"""Outlines are spread over the tools, and a writer is shown records that belong together."""

from collections import Counter
from itertools import islice
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from tausweep import load_domain
from tausweep.synthesis.outline import Step, outlines
from tausweep.synthesis.records import MOST_CHARACTERS, Records
from tausweep.world.database import Base, to_json


@settings(max_examples=20)
@given(st.integers(0, 2**48), st.integers(6, 18))
def test_outlines_are_seeded_and_spread_over_tools_sizes_and_combinations(seed, count):
    tools = [Step(f"tool{n}", "agent") for n in range(count)]
    made = list(islice(outlines(tools, seed, None), 50))
    assert made == list(islice(outlines(tools, seed, None), 50))
    assert made != list(islice(outlines(tools, seed + 1, None), 50))
    assert Counter(len(each.writes) for each in made) == dict.fromkeys(range(5), 10)
    uses = Counter(step for each in made for step in each.writes)
    assert set(uses) == set(tools) and max(uses.values()) - min(uses.values()) <= 5
    assert len({tuple(sorted(each.writes)) for each in made if len(each.writes) > 1}) >= 29


def test_writes_fixes_the_size_and_a_domain_with_no_writes_gets_questions():
    tool = Step("renew", "agent")
    assert {each.writes for each in islice(outlines([tool], 1, 3), 5)} == {(tool,) * 3}
    assert {each[1:] for each in islice(outlines([], 1, None), 5)} == {((), None)}


def test_a_sample_holds_one_guest_and_just_their_reservations():
    base = load_domain("hotel").base
    records, guests = Records(base), set()
    for seed in range(30):
        sample = records.sample(Random(seed), 2)
        (guest,) = sample["guests"]
        guests.add(guest)
        theirs = base.tables["reservations"].records.items()
        assert set(sample["reservations"]) == {k for k, r in theirs if r["guest_id"] == guest}
        assert len(sample["hotels"]) == 8 and len(to_json(sample)) < MOST_CHARACTERS
    assert len(guests) > 25


def test_small_numbers_link_tables_only_where_the_field_names_the_table():
    tables = {
        "orders": {
            str(n): {"customer_id": 60 - n, "product_id": n, "units": 3} for n in range(1, 60)
        },
        "customers": {str(n): {"name": f"Number {n}", "age": 30} for n in range(1, 60)},
        "products": {str(n): {"price": 5} for n in range(1, 60)},
    }
    sample = Records(Base(tables)).sample(Random(1), 1)
    (customer,) = sample["customers"]
    assert list(sample["orders"]) == list(sample["products"]) == [str(60 - int(customer))]
