"""What tasks use to break a phone or an account, and to test it afterwards."""

import json
from collections.abc import Callable
from typing import Any

from tausweep import Database, ToolError
from tausweep_domains.tau3.telecom import accounts, phone, phone_tools

Helper = Callable[..., Any]

HELPERS: dict[str, Helper] = {"simulate_network_search": phone.search}


def _helper(function: Helper) -> Helper:
    return HELPERS.setdefault(function.__name__, function)


def _switch(toggle: Helper, setting: str, state: bool) -> Helper:
    """Toggles at least once, so the side effects happen even if the setting was right."""

    def turn(db: Database) -> None:
        toggle(db)
        if db.device[setting] != state:
            toggle(db)

    return turn


def _compare(read: Callable[[Database], Any], possible: tuple[Any, ...] = (True, False)) -> Helper:
    def holds(db: Database, expected_status: Any) -> bool:
        if expected_status not in possible:
            raise ToolError(f"expected_status must be one of {json.dumps(possible)}")
        return bool(read(db) == expected_status)

    return holds


def _can_send_mms(db: Database) -> bool:
    # The benchmark's evaluation crashes on a non-object here. Such a phone sends nothing.
    return isinstance(db.device["active_apn_settings"], dict) and phone.mms_works(db)


HELPERS |= {
    "turn_airplane_mode_on": _switch(phone_tools.toggle_airplane_mode, "airplane_mode", True),
    "turn_airplane_mode_off": _switch(phone_tools.toggle_airplane_mode, "airplane_mode", False),
    "turn_data_on": lambda db: phone.put(db.device, data_enabled=True),
    "turn_data_off": _switch(phone_tools.toggle_data, "data_enabled", False),
    "turn_roaming_on": _switch(phone_tools.toggle_roaming, "roaming_enabled", True),
    "turn_roaming_off": _switch(phone_tools.toggle_roaming, "roaming_enabled", False),
    "turn_data_saver_mode_on": lambda db: phone.put(db.device, data_saver_mode=True),
    "turn_data_saver_mode_off": lambda db: phone.put(db.device, data_saver_mode=False),
    "assert_airplane_mode_status": _compare(lambda db: db.device["airplane_mode"]),
    "assert_service_status": _compare(
        lambda db: db.device["network_connection_status"],
        ("connected", "searching", "no_service", "emergency_only"),
    ),
    "assert_mobile_data_status": _compare(phone.data_works),
    "assert_mobile_roaming_status": _compare(lambda db: db.device["roaming_enabled"]),
    "assert_mobile_data_saver_mode_status": _compare(lambda db: db.device["data_saver_mode"]),
    "assert_can_send_mms": _compare(_can_send_mms),
    "assert_mobile_data_usage_exceeded": _compare(
        lambda db: db.surroundings["mobile_data_usage_exceeded"]
    ),
}


@_helper
def set_user_info(db: Database, name: str, phone_number: str) -> None:
    phone.put(db.surroundings, name=name, phone_number=phone_number)


@_helper
def set_user_location(db: Database, abroad: bool) -> None:
    phone.put(db.surroundings, is_abroad=abroad)


@_helper
def set_wifi_calling(db: Database, enabled: bool, mms_over_wifi: bool | None = None) -> None:
    if db.device["wifi_calling_enabled"] != enabled:
        phone.flip(db, "wifi_calling_enabled")
    if mms_over_wifi is not None:
        phone.put(db.device, wifi_calling_mms_over_wifi=mms_over_wifi)


@_helper
def remove_app_permission(db: Database, app_name: str, permission: str) -> None:
    app = db.device["app_statuses"].get(app_name)
    if app and app["permissions"].get(permission.lower()):
        db.device.edit("app_statuses")[app_name]["permissions"][permission.lower()] = False


@_helper
def unseat_sim_card(db: Database) -> None:
    phone.put(db.device, sim_card_missing=True)
    phone.search(db)


@_helper
def lock_sim_card(db: Database, mode: str) -> None:
    if mode in ("pin", "puk"):
        phone.put(db.device, sim_card_status=f"locked_{mode}")
    phone.search(db)


@_helper
def break_apn_settings(db: Database) -> None:
    phone.change_apn(db, "apn_name", "broken")
    phone.search(db)


@_helper
def break_apn_mms_setting(db: Database) -> None:
    phone.change_apn(db, "mmsc_url", None)


@_helper
def break_vpn(db: Database) -> None:
    db.vpn.edit("server").performance = "poor"
    phone.join_vpn(db)


@_helper
def assert_internet_speed(
    db: Database, expected_speed: float, expected_desc: str | None = None
) -> bool:
    mbps, rating = phone.speed(db)
    as_described = expected_desc is None or rating.lower() == expected_desc.lower()
    return (mbps or 0.0) >= expected_speed and as_described


@_helper
def assert_internet_not_excellent(db: Database) -> bool:
    return phone.speed(db)[1] != "Excellent"


@_helper
def set_data_usage(db: Database, customer_id: str, line_id: str, data_used_gb: float) -> None:
    accounts.line_of(db, customer_id, line_id)
    db.lines.edit(line_id)["data_used_gb"] = data_used_gb


@_helper
def suspend_line_for_overdue_bill(
    db: Database, customer_id: str, line_id: str, new_bill_id: str, contract_ended: bool
) -> None:
    if accounts.lookup(db, "lines", line_id)["status"] != "Active":
        raise ToolError("Line must be active to suspend for unpaid bill")
    if accounts.first_bill(db, accounts.lookup(db, "customers", customer_id), "Overdue"):
        raise ToolError("Customer already has an overdue bill")
    if new_bill_id in db.bills:
        raise ToolError(f"Bill {new_bill_id} exists already")
    line = db.lines.edit(line_id)
    line.update(status="Suspended", suspension_start_date=accounts.TODAY)
    if contract_ended:
        line["contract_end_date"] = "2025-01-31"
    accounts.open_bill(db, customer_id, new_bill_id, "2025-01", "Overdue")
    price = db.plans[line["plan_id"]]["price_per_month"]
    accounts.charge(db, new_bill_id, f"Charge for line {line_id}", price)


@_helper
def assert_data_refueling_amount(
    db: Database, customer_id: str, line_id: str, expected_amount: float
) -> bool:
    refuelled: float = accounts.line_of(db, customer_id, line_id)["data_refueling_gb"]
    return abs(refuelled - expected_amount) < 1e-6


@_helper
def assert_line_status(db: Database, customer_id: str, line_id: str, expected_status: str) -> bool:
    return bool(accounts.line_of(db, customer_id, line_id)["status"] == expected_status)


@_helper
def assert_overdue_bill_exists(db: Database, customer_id: str, overdue_bill_id: str) -> bool:
    # Where this is false the benchmark's evaluation crashes, and the episode goes unscored.
    theirs = overdue_bill_id in accounts.lookup(db, "customers", customer_id)["bill_ids"]
    return theirs and db.bills[overdue_bill_id]["status"] == "Overdue"


@_helper
def assert_no_overdue_bill(db: Database, overdue_bill_id: str) -> bool:
    return overdue_bill_id not in db.bills or db.bills[overdue_bill_id]["status"] == "Paid"
