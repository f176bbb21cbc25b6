"""The customer's tools. Their refusals are ordinary results, and count as no error."""

from enum import StrEnum
from typing import Any

from pydantic import ConfigDict

from tausweep import Database
from tausweep_domains.tau3.telecom import phone
from tausweep_domains.tau3.telecom.records import DEFAULT_APN
from tausweep_domains.tau3.toolkit import NewRecord, Toolkit, no_attribute

TOOLS = Toolkit("TelecomUserTools")

_ADVICE = {
    "Very Poor": "Connection is very slow. Basic web browsing might be difficult.",
    "Poor": "Connection is slow. Web browsing may be sluggish, streaming difficult.",
    "Fair": "Connection is okay for web browsing and some standard definition streaming.",
    "Good": "Connection is good for most activities, including HD streaming.",
    "Excellent": "Connection is very fast.",
}
_SIM_REPORTS = {
    "active": "Your SIM card is active and working.",
    "missing": "No SIM card detected in the phone.",
    "locked_pin": "The SIM card is locked with a PIN code.",
    "locked_puk": "The SIM card is locked with a PUK code.",
}


class APNNames(StrEnum):
    INTERNET = "internet"
    BROKEN = "broken"


class APNSettings(NewRecord):
    model_config = ConfigDict(extra="forbid", use_enum_values=True)

    apn_name: APNNames = DEFAULT_APN["apn_name"]
    reset_at_reboot: bool = False
    mms_apn: str | None = DEFAULT_APN["mms_apn"]
    mmsc_url: str | None = DEFAULT_APN["mmsc_url"]
    mms_proxy: str | None = None
    mms_port: int | None = None


def _on(state: bool) -> str:
    return "ON" if state else "OFF"


def _yes(state: bool) -> str:
    return "Yes" if state else "No"


def _with_bar(db: Database, text: str) -> str:
    return f"{text}\n{phone.status_bar(db)}"


def _after_search(db: Database, text: str) -> str:
    phone.search(db)
    return _with_bar(db, text)


@TOOLS.reads
def check_status_bar(db: Database) -> str:
    return phone.status_bar(db)


@TOOLS.reads
def check_network_status(db: Database) -> str:
    device = db.device
    network = f"\nConnected Wi-Fi Network: {device['wifi_ssid']}"
    return (
        f"Airplane Mode: {_on(device['airplane_mode'])}\n"
        f"SIM Card Status: {phone.sim_status(db)}\n"
        f"Cellular Connection: {device['network_connection_status']}\n"
        f"Cellular Signal: {device['network_signal_strength']}\n"
        f"Cellular Network Type: {device['network_technology_connected']}\n"
        f"Mobile Data Enabled: {_yes(device['data_enabled'])}\n"
        f"Data Roaming Enabled: {_yes(device['roaming_enabled'])}\n"
        f"Wi-Fi Radio: {_on(device['wifi_enabled'])}\n"
        f"Wi-Fi Connected: {_yes(device['wifi_connected'])}"
        f"{network if device['wifi_connected'] else ''}"
    )


@TOOLS.reads
def check_network_mode_preference(db: Database) -> str:
    mode = db.device["network_mode_preference"]
    if not isinstance(mode, str):
        raise no_attribute(mode, "value")
    return f"Network Mode Preference: {mode}"


@TOOLS.writes
def set_network_mode_preference(db: Database, mode: Any) -> str:
    # Only strings are checked. Anything else is stored and searched with before it is refused.
    if not isinstance(mode, str):
        db.device["network_mode_preference"] = mode
        phone.search(db)
        if mode is not None:
            raise no_attribute(mode, "value")
    elif mode in phone.TECHNOLOGIES:
        phone.put(db.device, network_mode_preference=mode)
        return _after_search(db, f"Preferred Network Mode set to: {mode}")
    refusal = f"Failed to set network mode: '{mode}' is not a valid option."
    return _with_bar(db, f"{refusal} Please use one of: {', '.join(phone.TECHNOLOGIES)}")


@TOOLS.reads
def run_speed_test(db: Database) -> str:
    mbps, rating = phone.speed(db)
    if mbps is None:
        return f"Speed test failed: {rating}."
    return f"Speed Test Result: {mbps:.2f} Mbps ({rating}). {_ADVICE[rating]}"


@TOOLS.writes
def toggle_airplane_mode(db: Database) -> str:
    state = phone.flip(db, "airplane_mode")
    phone.drop_wifi(db)
    if state:
        phone.drop_vpn(db)
    return _after_search(db, f"Airplane Mode is now {_on(state)}.")


@TOOLS.reads
def check_sim_status(db: Database) -> str:
    return _SIM_REPORTS[phone.sim_status(db)]


@TOOLS.writes
def reseat_sim_card(db: Database) -> str:
    phone.put(db.device, sim_card_missing=False)
    return _after_search(db, "SIM card re-seated successfully.")


@TOOLS.writes
def toggle_data(db: Database) -> str:
    return _after_search(db, f"Mobile Data is now {_on(phone.flip(db, 'data_enabled'))}.")


@TOOLS.writes
def toggle_roaming(db: Database) -> str:
    return _after_search(db, f"Data Roaming is now {_on(phone.flip(db, 'roaming_enabled'))}.")


@TOOLS.reads
def check_data_restriction_status(db: Database) -> str:
    state = "ON (limits data usage)" if db.device["data_saver_mode"] else "OFF"
    return f"Data Saver mode is {state}."


@TOOLS.writes
def toggle_data_saver_mode(db: Database) -> str:
    return _with_bar(db, f"Data Saver Mode is now {_on(phone.flip(db, 'data_saver_mode'))}.")


@TOOLS.reads
def check_apn_settings(db: Database) -> str:
    settings = phone.apn(db, "model_copy")
    return (
        f"Current APN Name: {settings['apn_name']}\n"
        f"MMSC URL (for picture messages): {settings['mmsc_url'] or 'Not Set'}\n"
        "(These are technical settings, usually best left unchanged.)"
    )


@TOOLS.writes
def set_apn_settings(db: Database, apn_settings: Any) -> str:
    if isinstance(apn_settings, dict):
        apn_settings = APNSettings.checked(apn_settings)
    db.device["active_apn_settings"] = apn_settings
    return _after_search(db, f"APN settings set to: {phone.apn(db, 'apn_name')['apn_name']}")


@TOOLS.writes
def reset_apn_settings(db: Database) -> str:
    phone.change_apn(db, "reset_at_reboot", True)
    return _after_search(db, "APN settings will reset at reboot.")


@TOOLS.reads
def check_wifi_status(db: Database) -> str:
    device = db.device
    if not device["wifi_enabled"]:
        return "Wi-Fi is turned OFF."
    if not device["wifi_connected"]:
        return "Wi-Fi is ON but not connected to any network."
    signal = device["wifi_signal_strength"]
    return f"Wi-Fi is ON and connected to '{device['wifi_ssid']}'. Signal strength: {signal}."


@TOOLS.writes
def toggle_wifi(db: Database) -> str:
    if db.device["airplane_mode"]:
        return _with_bar(db, "Cannot change Wi-Fi settings while Airplane Mode is ON.")
    state = phone.flip(db, "wifi_enabled")
    if not state:
        phone.drop_wifi(db)
    return _with_bar(db, f"Wi-Fi is now {_on(state)}.")


@TOOLS.reads
def check_wifi_calling_status(db: Database) -> str:
    return f"Wi-Fi Calling is currently turned {_on(db.device['wifi_calling_enabled'])}."


@TOOLS.writes
def toggle_wifi_calling(db: Database) -> str:
    return _with_bar(db, f"Wi-Fi Calling is now {_on(phone.flip(db, 'wifi_calling_enabled'))}.")


@TOOLS.reads
def check_vpn_status(db: Database) -> str:
    details = db.device["vpn_details"]
    if not details:
        return "VPN is turned OFF."
    level = details["server_performance"]
    return (
        f"VPN is ON and connected. Details: {{'server_address': {details['server_address']!r}, "
        f"'protocol': {details['protocol']!r}, "
        f"'server_performance': <PerformanceLevel.{level.upper()}: {level!r}>}}"
    )


@TOOLS.writes
def connect_vpn(db: Database) -> str:
    if db.device["vpn_connected"]:
        return "VPN already connected."
    phone.join_vpn(db)
    return _with_bar(db, "VPN connected successfully.")


@TOOLS.writes
def disconnect_vpn(db: Database) -> str:
    if not db.device["vpn_connected"]:
        return _with_bar(db, "No active VPN connection to disconnect.")
    phone.drop_vpn(db)
    return _with_bar(db, "VPN disconnected successfully.")


@TOOLS.reads
def check_installed_apps(db: Database) -> str:
    return f"The following apps are installed on the phone: {', '.join(db.device['app_statuses'])}"


def _granted(db: Database, app_name: Any) -> list[str] | None:
    app = db.device["app_statuses"].get(app_name)
    return [name for name, held in app["permissions"].items() if held] if app else None


@TOOLS.reads
def check_app_status(db: Database, app_name: Any) -> str:
    granted = _granted(db, app_name)
    if granted is None:
        return f"App '{app_name}' not found on this phone."
    heading = "Permissions Granted:" if granted else "Permissions: None granted."
    return "\n   - ".join([f"Status for App: {app_name}\n - {heading}", *granted])


@TOOLS.reads
def check_app_permissions(db: Database, app_name: Any) -> str:
    granted = _granted(db, app_name)
    if granted is None:
        return f"App '{app_name}' not found on this phone."
    if not granted:
        return f"App '{app_name}' currently has no permissions granted."
    return f"App '{app_name}' has permission for: {', '.join(granted)}."


@TOOLS.writes
def grant_app_permission(db: Database, app_name: Any, permission: Any) -> str:
    app = db.device["app_statuses"].get(app_name)
    permission = permission.lower()
    if not app:
        return _with_bar(db, f"Error. App '{app_name}' not found. Cannot grant permission.")
    if permission not in app["permissions"]:
        refusal = f"Error. Permission '{permission}' not tracked for app '{app_name}'"
        return _with_bar(db, f"{refusal}, available permissions: {list(app['permissions'])}")
    if not app["permissions"][permission]:
        db.device.edit("app_statuses")[app_name]["permissions"][permission] = True
    return _with_bar(db, f"Success. Permission '{permission}' granted to app '{app_name}'.")


@TOOLS.reads
def can_send_mms(db: Database) -> str:
    return f"Your messaging app {'can' if phone.mms_works(db) else 'cannot'} send MMS messages."


@TOOLS.writes
def reboot_device(db: Database) -> str:
    text = "Restarting network services..."
    if phone.apn(db, "reset_at_reboot")["reset_at_reboot"]:
        db.device["active_apn_settings"] = DEFAULT_APN
        text = f"Resetting APN settings...\n{text}"
    return _after_search(db, text)


@TOOLS.reads
def check_payment_request(db: Database) -> str:
    asked = db.surroundings["payment_request"]
    if asked is None:
        return "No payment request has been made."
    return f"You have a payment request for bill {asked['bill_id']} of {asked['amount_due']} USD."


@TOOLS.writes
def make_payment(db: Database) -> str:
    if db.surroundings["payment_request"] is None:
        return "You do not have a payment request."
    asked = db.surroundings.edit("payment_request")
    asked["paid"] = True
    return f"Payment of {asked['amount_due']} USD has been made for bill {asked['bill_id']}."
