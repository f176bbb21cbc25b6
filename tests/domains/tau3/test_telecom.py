"""Telecom's corners: state outside the databases, and where the benchmark is not repeatable."""

import random
import re

import pytest

from tausweep import load_domain
from tests.support import reference

LINE = {"customer_id": "C1001", "line_id": "L1002"}


@pytest.fixture
def world():
    reference()
    world = load_domain("tau3-telecom").new_world()
    world.helper("set_user_info", {"name": "John Smith", "phone_number": "555-123-2002"})
    return world


def vpn_after_reconnecting(world):
    world.call("disconnect_vpn", by="user")
    world.call("connect_vpn", by="user")
    return world.changes()["device"]["vpn_details"]["server_performance"]


def test_a_broken_vpn_stays_broken_in_its_own_episode_only(world):
    sound, untouched = world.fork(), (world.hash(), world.changes())
    world.helper("break_vpn", {})
    world.call("disconnect_vpn", by="user")
    assert (world.hash(), world.changes()) == untouched
    assert vpn_after_reconnecting(world.fork()) == "poor"
    assert vpn_after_reconnecting(sound) == "excellent"
    assert vpn_after_reconnecting(world.domain.new_world()) == "excellent"


def test_new_bills_have_repeatable_and_distinct_ids(world):
    def new_ids(world):
        for _ in range(2):
            world.call("refuel_data", {"customer_id": "C1002", "line_id": "L1004", "gb_amount": 1})
            bill_id = world.db.customers["C1002"]["bill_ids"][-1]
            world.db.bills.edit(bill_id)["status"] = "Paid"
        return list(world.changes()["bills"])

    ids = new_ids(world.fork())
    assert ids == new_ids(world)
    assert len(ids) == 2
    assert all(re.fullmatch("B[0-9a-f]{8}", each) for each in ids)


def test_text_for_apn_settings_fails_the_assertion_and_not_the_scoring(world):
    assert world.helper("assert_can_send_mms", {"expected_status": True})
    assert world.call("set_apn_settings", {"apn_settings": "internet"}, "user").error
    assert world.call("can_send_mms", by="user").error
    assert not world.helper("assert_can_send_mms", {"expected_status": True})


def test_a_null_network_mode_is_stored_though_refused(world):
    result = world.call("set_network_mode_preference", {"mode": None}, "user")
    assert not result.error
    assert result.text.startswith("Failed to set network mode: 'None'")
    assert world.changes()["device"]["network_technology_connected"] == "4G"


def test_reads_never_count_as_writes_whatever_came_before(world):
    draws = random.Random(0)
    values = LINE | {"bill_id": "B1002", "gb_amount": 2, "app_name": "browser", "mode": "3g_only"}
    tools = [(by, t) for by, box in world.domain.toolboxes.items() for t in box.values()]
    for by, tool in draws.choices(tools, k=1000):
        names = tool.schema["function"]["parameters"].get("required", [])
        result = world.call(tool.name, {name: values.get(name, {}) for name in names}, by)
        assert result.write == tool.writes, tool.name


@pytest.mark.parametrize(
    ("action", "arguments", "assertion", "expected"),
    [
        ("turn_airplane_mode_on", {}, "assert_airplane_mode_status", {"expected_status": True}),
        ("turn_roaming_on", {}, "assert_mobile_roaming_status", {"expected_status": True}),
        ("turn_data_saver_mode_on", {}, "assert_internet_not_excellent", {}),
        (
            "turn_data_saver_mode_on",
            {},
            "assert_mobile_data_saver_mode_status",
            {"expected_status": True},
        ),
        (
            "set_data_usage",
            LINE | {"data_used_gb": 15.0},
            "assert_mobile_data_usage_exceeded",
            {"expected_status": True},
        ),
        (
            "suspend_line",
            LINE | {"reason": "lost"},
            "assert_line_status",
            LINE | {"expected_status": "Suspended"},
        ),
        (
            "suspend_line_for_overdue_bill",
            LINE | {"new_bill_id": "B9", "contract_ended": False},
            "assert_overdue_bill_exists",
            {"customer_id": "C1001", "overdue_bill_id": "B9"},
        ),
    ],
)
def test_assertions_that_no_published_task_uses(world, action, arguments, assertion, expected):
    assert world.helper(assertion, expected) is False
    world.helper(action, arguments)
    assert world.helper(assertion, expected) is True
