"""Telecom's two TOML files as tables, with every field present and in its declared order."""

import tomllib

from tausweep_domains.common.tools import Json

DEFAULT_APN: Json = {
    "apn_name": "internet",
    "reset_at_reboot": False,
    "mms_apn": "mms",
    "mmsc_url": "http://mms.carrier.com/mms/wapenc",
    "mms_proxy": None,
    "mms_port": None,
}

_SURROUNDINGS: Json = {
    "name": None,
    "phone_number": None,
    "is_abroad": False,
    "roaming_allowed": False,
    "signal_strength": {"2G": "poor", "3G": "fair", "4G": "good", "5G": "excellent"},
    "mobile_data_usage_exceeded": False,
    "line_active": True,
    "payment_request": None,
}

# A table's first field is its key.
_FIELDS = {
    "plans": "plan_id name data_limit_gb price_per_month data_refueling_price_per_gb",
    "customers": (
        "customer_id full_name date_of_birth email phone_number address account_status "
        "payment_methods line_ids bill_ids created_at last_extension_date "
        "goodwill_credit_used_this_year"
    ),
    "lines": (
        "line_id phone_number status plan_id device_id data_used_gb data_refueling_gb "
        "roaming_enabled contract_end_date last_plan_change_date last_sim_replacement_date "
        "suspension_start_date"
    ),
    "bills": (
        "bill_id customer_id period_start period_end issue_date total_due due_date line_items "
        "status"
    ),
    "devices": (
        "device_id device_type model imei is_esim_capable activated activation_date "
        "last_esim_transfer_date"
    ),
}
_DATE_TIMES = ("created_at", "activation_date", "last_esim_transfer_date")


class VpnServer(Json):
    """How the next VPN connection will perform.

    The benchmark keeps this outside its databases, so it must be in no hash or list of changes.
    As an attribute of an empty record, it is copied with the episode but never serialised.
    """

    performance = "excellent"


def tables(agent_toml: str, user_toml: str) -> dict[str, Json]:
    """The carrier's tables, and the customer's, in which each field is a record of its own."""
    carrier = tomllib.loads(agent_toml)
    device = tomllib.loads(user_toml)["device"]
    device["active_apn_settings"] = DEFAULT_APN | device["active_apn_settings"]
    return {
        **{name: _table(carrier[name], fields.split()) for name, fields in _FIELDS.items()},
        "device": {"wifi_ssid": None, "vpn_details": None, **device},
        "surroundings": _SURROUNDINGS,
        "vpn": {"server": VpnServer()},
    }


def _table(rows: list[Json], fields: list[str]) -> Json:
    for row in rows:
        row.update({name: row[name].replace("T", " ") for name in _DATE_TIMES if name in row})
    return {row[fields[0]]: {name: row.get(name) for name in fields} for row in rows}
