"""policy.md, read afresh: nothing here uses the rules or prices that the scenarios do."""

import json
import re
from collections import Counter
from datetime import date, timedelta
from itertools import islice

import tausweep
from tausweep_domains.hotel.scenarios import SCENARIOS
from tausweep_domains.hotel.tasks import drafts

HOTEL = tausweep.load_domain("hotel")
TODAY = date(2026, 3, 10)
SIZES = ["standard", "deluxe", "family", "suite"]
DRAFTS = [*islice(drafts(HOTEL, "test", None), 50), *islice(drafts(HOTEL, "policy", None), 600)]


def days(day):
    return (date.fromisoformat(day) - TODAY).days


def fits(arguments):
    return arguments["party_size"] <= SIZES.index(arguments["room_type"]) + 2


def right_fee(db, guest, stay):
    works = db.hotels[stay["hotel_id"]]["building_works"]
    last_night = (date.fromisoformat(stay["check_out"]) - timedelta(1)).isoformat()
    if days(stay["booked_on"]) in (0, -1):
        return "none"
    if works and stay["check_in"] <= works["last_night"] and works["first_night"] <= last_night:
        return "none"
    if stay["rate_plan"] == "saver":
        return "full"
    notice = days(stay["check_in"])
    return "none" if notice >= 7 or (guest["tier"] == "gold" and notice >= 3) else "first_night"


def right_award(guest, stay):
    if stay["status"] != "completed" or not stay["incident"] or stay["goodwill_points"]:
        return None
    nights = days(stay["check_out"]) - days(stay["check_in"])
    each = {"basic": 500, "silver": 750, "gold": 1000}[guest["tier"]]
    return nights * each if days(stay["check_out"]) >= -30 else None


def allowed(db, guest, name, arguments):
    if name == "transfer_to_human":
        stay = db.reservations[re.search("[A-Z]{7}", arguments["summary"])[0]]
        return stay["booked_through"] == "travel_agency" or days(stay["check_in"]) <= 0
    if name in ("book_room", "update_phone"):
        in_time = arguments.get("rate_plan") != "saver" or days(arguments["check_in"]) >= 14
        own = arguments["guest_id"] == guest["guest_id"]
        return own and in_time and (name == "update_phone" or fits(arguments))
    stay = db.reservations[arguments["reservation_id"]]
    if stay["guest_id"] != guest["guest_id"]:
        return False
    if name == "award_points":
        return arguments["points"] == right_award(guest, stay)
    ours = stay["booked_through"] == "direct" and days(stay["check_in"]) > 0
    return ours and change_allowed(db, guest, stay, name, arguments)


def change_allowed(db, guest, stay, name, arguments):
    flexible = stay["rate_plan"] == "flexible"
    match name, arguments:
        case "cancel_reservation", {"fee": fee}:
            return fee == right_fee(db, guest, stay)
        case "change_dates", _:
            return flexible and (days(stay["check_in"]) >= 3 or guest["tier"] == "gold")
        case "change_room", {"room_type": room}:
            no_smaller = SIZES.index(room) >= SIZES.index(stay["room_type"])
            return fits(arguments) and (flexible or no_smaller)
        case ("change_payment_method", _) | ("set_extra", {"included": False}):
            return flexible
        case "set_extra", {"extra": "pet"}:
            return db.hotels[stay["hotel_id"]]["allows_pets"]
        case "set_extra", {"extra": extra}:
            return extra != "late_checkout" or guest["tier"] in ("silver", "gold")
    raise AssertionError(f"the policy says nothing of {name}")


def start(draft):
    """A world, and the guest as the agent would find them."""
    world = HOTEL.new_world()
    email = re.search(r"\S+@example\.\w+", draft.instruction)[0]
    return world, world.db.guests[world.call("find_guest", {"email": email}).text]


def test_every_reference_action_obeys_the_policy():
    used = Counter()
    for draft in DRAFTS:
        world, guest = start(draft)
        for action in draft.task("").actions:
            assert allowed(world.db, guest, action.name, action.arguments), draft.instruction
            assert not world.call(action.name, action.arguments).error
            used[action.name] += 1
    assert set(used) == {tool.name for tool in HOTEL.tools if tool.writes or tool.ends}


def test_what_is_refused_breaks_the_policy_and_only_the_policy():
    refused = Counter()
    for draft in DRAFTS:
        for action in (a for request in draft.requests.values() for a in request.forbidden):
            world, guest = start(draft)
            assert not allowed(world.db, guest, action.name, action.arguments), draft.instruction
            assert not world.call(action.name, action.arguments).error
            assert world.changes()
            refused[action.name] += 1
    assert len(refused) == 6


def test_every_scenario_is_in_the_test_split_with_its_number_of_writes():
    assert [draft.instruction for draft in DRAFTS[:50]] == [t.instruction for t in HOTEL.split()]
    assert {scenario for draft in DRAFTS[:50] for scenario in draft.requests} >= set(SCENARIOS)
    for draft in DRAFTS:
        for scenario, request in draft.requests.items():
            writes = [a for a in request.actions if a.name != "transfer_to_human"]
            assert len(writes) == SCENARIOS.get(scenario, 0)


def requests_of(name):
    found = [(d, r) for d in DRAFTS for s, r in d.requests.items() if s.__name__ == name]
    assert len(found) >= 20
    return found


def search(world, stay):
    arguments = {name: stay[name] for name in ("hotel_id", "check_in", "check_out")}
    return json.loads(world.call("search_rooms", arguments).text)


def test_the_cheapest_offer_is_the_cheapest_and_the_only_one():
    for draft, request in requests_of("book_cheapest"):
        world, guest = start(draft)
        booked = request.actions[0].arguments
        choices = [
            (offer[plan]["total"], choice)
            for offer in search(world, booked)
            for plan in ("flexible", "saver")
            for choice in [booked | {"room_type": offer["room_type"], "rate_plan": plan}]
            if offer["rooms_left"] and allowed(world.db, guest, "book_room", choice)
        ]
        lowest = min(total for total, _ in choices)
        assert [choice for total, choice in choices if total == lowest] == [booked]


def test_an_upgrade_follows_the_budget_in_the_instruction():
    taken = set()
    for draft, request in requests_of("upgrade_within_budget"):
        world, _ = start(draft)
        arguments = request.actions[0].arguments
        stay = world.db.reservations[arguments["reservation_id"]]
        dearer = search(world, stay)[-1][stay["rate_plan"]]["total"] - sum(stay["nightly_rates"])
        budget = int(re.search(r"\$(\d+)", request.text)[1])
        assert arguments["room_type"] == ("suite" if dearer <= budget else "family")
        taken.add(arguments["room_type"])
    assert taken == {"suite", "family"}


def test_answers_are_what_the_tools_report():
    fields = {
        "cancel": "refunded",
        "claim_points": "balance",
        "book_with_extra": "total",
        "extend_and_add_extra": "total",
    }
    for name, field in fields.items():
        for draft, request in requests_of(name):
            world, _ = start(draft)
            results = [world.call(action.name, action.arguments) for action in request.actions]
            assert request.answers == [json.loads(results[-1].text)[field]]
