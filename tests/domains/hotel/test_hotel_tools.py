import json
from collections import Counter
from datetime import date, timedelta
from itertools import permutations

import pytest

import tausweep

HOTEL = tausweep.load_domain("hotel")
DB = HOTEL.new_world().db


def stay_where(suits):
    return next(s for s in DB.reservations.values() if s["status"] == "confirmed" and suits(s))


def offers(world, hotel_id, check_in, check_out):
    arguments = {"hotel_id": hotel_id, "check_in": check_in, "check_out": check_out}
    found = json.loads(world.call("search_rooms", arguments).text)
    return {offer["room_type"]: offer for offer in found}


def booking(**changed):
    guest = next(iter(DB.guests.values()))
    return {
        "guest_id": guest["guest_id"],
        "hotel_id": "DEN",
        "check_in": "2026-05-04",
        "check_out": "2026-05-06",
        "room_type": "standard",
        "party_size": 2,
        "rate_plan": "flexible",
        "payment_method_id": next(iter(guest["payment_methods"])),
    } | changed


def test_the_database_is_the_same_everywhere():
    assert (len(DB.guests), len(DB.reservations), len(DB.calendar)) == (600, 2694, 1384)
    assert f"{HOTEL.new_world().hash():032x}" == "af5c192a6883b3c83860dabd6fd87295"


def test_the_data_adds_up_and_no_night_is_overbooked():
    taken = Counter()
    for stay in DB.reservations.values():
        first = date.fromisoformat(stay["check_in"])
        count = (date.fromisoformat(stay["check_out"]) - first).days
        assert len(stay["nightly_rates"]) == count
        assert stay["total"] == sum(stay["nightly_rates"]) + sum(stay["extras"].values())
        assert stay["payment_method_id"] in DB.guests[stay["guest_id"]]["payment_methods"]
        for night in range(count * (stay["status"] != "cancelled")):
            taken[f"{stay['hotel_id']} {first + timedelta(night)}", stay["room_type"]] += 1
    assert all(n <= DB.calendar[night]["rooms"][room] for (night, room), n in taken.items())
    assert len({guest["email"] for guest in DB.guests.values()}) == len(DB.guests)


def test_booking_costs_what_the_search_said_and_takes_a_room_until_none_is_left():
    world = HOTEL.new_world()
    offer = offers(world, "DEN", "2026-05-04", "2026-05-06")["standard"]
    booked = [
        json.loads(world.call("book_room", booking()).text) for _ in range(offer["rooms_left"])
    ]
    assert {stay["charged_now"] for stay in booked} == {offer["flexible"]["total"]}
    assert len({stay["reservation_id"] for stay in booked}) == offer["rooms_left"]
    assert "no standard room is free" in world.call("book_room", booking()).text
    world.call("cancel_reservation", {"reservation_id": booked[0]["reservation_id"], "fee": "none"})
    assert offers(world, "DEN", "2026-05-04", "2026-05-06")["standard"]["rooms_left"] == 1


def test_one_outcome_is_one_state_whatever_the_order_or_spelling():
    calls = [
        ("change_dates", {"check_in": "2026-05-04", "check_out": "2026-05-06"}),
        ("change_room", {"room_type": "standard", "party_size": 1}),
        ("set_extra", {"extra": "breakfast", "included": True}),
        ("set_extra", {"extra": "parking", "included": True}),
    ]
    hashes = set()
    for order in permutations(calls):
        world = HOTEL.new_world()
        made = world.call("book_room", booking(check_out="2026-05-05", party_size=2.0))
        code = json.loads(made.text)["reservation_id"]
        for name, arguments in order:
            assert not world.call(name, {"reservation_id": f" {code.lower()}", **arguments}).error
        hashes.add(world.hash())
    assert len(hashes) == 1


@pytest.mark.parametrize("phone", ["(415) 555-0123", "+1 415 555 0123", "4155550123"])
def test_a_phone_number_is_stored_in_one_spelling(phone):
    world, guest_id = HOTEL.new_world(), booking()["guest_id"]
    world.call("update_phone", {"guest_id": guest_id, "phone": phone})
    assert world.changes()["guests"][guest_id]["phone"] == "415-555-0123"


@pytest.mark.parametrize("fee", ["none", "first_night", "full"])
def test_a_gift_card_gets_back_the_total_less_the_fee(fee):
    stay = stay_where(lambda s: s["payment_method_id"].startswith("gift"))
    world = HOTEL.new_world()
    world.call("cancel_reservation", {"reservation_id": stay["reservation_id"], "fee": fee})
    before, after = (
        db.guests[stay["guest_id"]]["payment_methods"][stay["payment_method_id"]]["balance"]
        for db in (DB, world.db)
    )
    expected = {"none": stay["total"], "first_night": stay["total"] - stay["nightly_rates"][0]}
    assert after - before == expected.get(fee, 0)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"check_out": "2026-05-04"}, "check-out must be after"),
        ({"check_in": "2026-03-09"}, "on sale from"),
        ({"check_out": "9999-01-01"}, "on sale from"),
        ({"check_in": "4 May"}, "check_in"),
        ({"party_size": 0}, "a party is from"),
        ({"party_size": 10**400}, "a party is from"),
        ({"hotel_id": "Denver"}, "no hotel DENVER"),
        ({"guest_id": "nobody"}, "no guest nobody"),
        ({"payment_method_id": "cash"}, "no payment method cash"),
    ],
)
def test_a_refused_booking_changes_nothing(changed, cause):
    world = HOTEL.new_world()
    result = world.call("book_room", booking(**changed))
    assert result.error and cause in result.text
    assert world.changes() == {}


def test_a_gift_card_cannot_be_overdrawn():
    def small_gift(stay):
        methods = DB.guests[stay["guest_id"]]["payment_methods"].items()
        cards = (k for k, m in methods if m.get("balance", stay["total"]) < stay["total"])
        return next((key for key in cards if key != stay["payment_method_id"]), None)

    stay, world = stay_where(small_gift), HOTEL.new_world()
    arguments = {"reservation_id": stay["reservation_id"], "payment_method_id": small_gift(stay)}
    assert "the gift card holds" in world.call("change_payment_method", arguments).text
    assert world.changes() == {}
