"""The customer's phone: what its settings and surroundings add up to."""

from collections.abc import MutableMapping
from typing import Any

from tausweep import Database
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.toolkit import no_attribute

TECHNOLOGIES = {"4g_5g_preferred": "5G", "4g_only": "4G", "3g_only": "3G", "2g_only": "2G"}
_MBPS = {"2G": 0.25, "3G": 3.0, "4G": 55.0, "5G": 275.0}
_SHARE_OF_SPEED = {"poor": 0.2, "fair": 0.5, "good": 0.8, "excellent": 1.0}
_RATINGS = ((1, "Very Poor"), (5, "Poor"), (25, "Fair"), (100, "Good"))
_SIGNAL_ICONS = {
    "none": "📵 No Signal",
    "poor": "📶¹ Poor",
    "fair": "📶² Fair",
    "good": "📶³ Good",
    "excellent": "📶⁴ Excellent",
}


def put(table: MutableMapping[str, Any], **fields: Any) -> None:
    """Assign only what differs, since any assignment marks the call as a write."""
    for name, value in fields.items():
        if table[name] != value:
            table[name] = value


def flip(db: Database, setting: str) -> bool:
    state = db.device[setting] = not db.device[setting]
    return state


def apn(db: Database, wanted: str) -> Json:
    """The APN settings. A model can store a non-object there, and what reads it then fails."""
    settings = db.device["active_apn_settings"]
    if not isinstance(settings, dict):
        raise no_attribute(settings, wanted)
    return settings


def change_apn(db: Database, name: str, value: Any) -> None:
    put(db.device, active_apn_settings=apn(db, name) | {name: value})


def sim_status(db: Database) -> str:
    return "missing" if db.device["sim_card_missing"] else str(db.device["sim_card_status"])


def search(db: Database) -> None:
    """Look for a network. Only now does the phone notice a change to the line."""
    radio_on = sim_status(db) == "active" and not db.device["airplane_mode"]
    try:
        admitted = apn(db, "apn_name")["apn_name"] != "broken" and db.surroundings["line_active"]
    except AttributeError:
        # The benchmark's search has got this far when it fails, and nothing is rolled back.
        _connect(db, radio_on)
        raise
    _connect(db, radio_on and admitted)


def _connect(db: Database, connected: bool) -> None:
    technology = signal = "none"
    if connected:
        mode, signals = db.device["network_mode_preference"], db.surroundings["signal_strength"]
        technology = TECHNOLOGIES[mode] if isinstance(mode, str) else "4G"
        if technology == "5G" and signals["5G"] == "none":
            technology = "4G"
        signal = signals[technology]
    put(
        db.device,
        network_connection_status="connected" if connected else "no_service",
        network_technology_connected=technology,
        network_signal_strength=signal,
    )


def drop_wifi(db: Database) -> None:
    put(db.device, wifi_connected=False, wifi_ssid=None, wifi_signal_strength="none")


def drop_vpn(db: Database) -> None:
    put(db.device, vpn_connected=False, vpn_details=None)


def join_vpn(db: Database) -> None:
    details = {
        "server_address": "192.168.1.1",
        "protocol": "OpenVPN",
        "server_performance": db.vpn["server"].performance,
    }
    put(db.device, vpn_connected=True, vpn_details=details)


def data_works(db: Database) -> bool:
    device, around = db.device, db.surroundings
    return bool(
        device["data_enabled"]
        and not device["airplane_mode"]
        and device["network_signal_strength"] != "none"
        and device["network_connection_status"] != "no_service"
        and (not around["is_abroad"] or (device["roaming_enabled"] and around["roaming_allowed"]))
        and not around["mobile_data_usage_exceeded"]
    )


def speed(db: Database) -> tuple[float | None, str]:
    """Megabits a second, and the word for them."""
    if not data_works(db):
        return None, "No Connection"
    device = db.device
    vpn = device["vpn_details"]
    factor = 0.1 if vpn and vpn["server_performance"] == "poor" else 1.0
    if device["data_saver_mode"]:
        factor *= 0.2
    share = _SHARE_OF_SPEED[device["network_signal_strength"]]
    mbps = round(_MBPS[device["network_technology_connected"]] * share * factor, 2)
    return mbps, next((word for limit, word in _RATINGS if mbps < limit), "Excellent")


def mms_works(db: Database) -> bool:
    device = db.device
    permissions = device["app_statuses"]["messaging"]["permissions"]
    return bool(
        data_works(db)
        and device["network_technology_connected"] != "2G"
        and not (device["wifi_calling_enabled"] and device["wifi_calling_mms_over_wifi"])
        and apn(db, "mmsc_url")["mmsc_url"] is not None
        and permissions["sms"]
        and permissions["storage"]
    )


def status_bar(db: Database) -> str:
    device = db.device
    parts = ["\u2708\ufe0f Airplane Mode"] if device["airplane_mode"] else _cellular_icons(db)
    if device["wifi_enabled"] and device["wifi_connected"]:
        ssid = device["wifi_ssid"]
        parts.append(f"📡 Connected to {ssid}" if ssid else "📡 Enabled")
    if device["vpn_connected"]:
        parts.append("🔒 VPN Connected")
    parts.append(f"🔋 {device['battery_level']}%")
    return f"Status Bar: {' | '.join(parts)}"


def _cellular_icons(db: Database) -> list[str]:
    device = db.device
    signal = _SIGNAL_ICONS[device["network_signal_strength"]]
    technology = device["network_technology_connected"]
    if technology == "none":
        return [signal, "📵 Data Disabled"]
    if not device["data_enabled"]:
        return [signal, technology, "📵 Data Disabled"]
    saver = ["🔽 Data Saver"] if device["data_saver_mode"] else []
    return [signal, technology, "📱 Data Enabled", *saver]
