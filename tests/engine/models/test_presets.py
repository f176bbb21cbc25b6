"""From a provider's name, its settings and the environment to an endpoint."""

import pickle

import pytest

from tausweep.errors import UsageError
from tausweep.models.providers.configure import endpoint_for
from tausweep.models.providers.endpoint import secrets
from tausweep.models.providers.presets import PRESETS
from tests.engine.models.wire_kit import ENVIRON, KEY, LOOPBACK

VENDORS = [name for name, preset in PRESETS.items() if preset.hosts]
SERVERS = [name for name in PRESETS if name not in VENDORS]


@pytest.mark.parametrize("name", VENDORS)
def test_a_vendor_is_hosted_and_needs_its_key(name):
    endpoint = endpoint_for(name, {}, ENVIRON)
    assert (endpoint.hosted, endpoint.key) == (True, KEY)
    assert endpoint.urls[0].startswith("https://")
    assert KEY not in repr(endpoint)
    with pytest.raises(UsageError, match=f"set {endpoint.key_env} "):
        endpoint_for(name, {"base_url": LOOPBACK}, {endpoint.key_env: "  "})


@pytest.mark.parametrize("name", SERVERS)
def test_a_server_is_on_loopback_and_needs_no_key(name):
    endpoint = endpoint_for(name, {}, {})
    assert (endpoint.hosted, endpoint.key, endpoint.quota) == (False, None, "shared")
    assert endpoint.urls[0].startswith("http://127.0.0.1:")


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_honours_its_variables(name):
    variable = "AZURE_OPENAI_ENDPOINT" if name == "azure" else f"{name.upper()}_BASE_URL"
    replicas = {variable: " http://127.0.0.1:1/a/ , http://127.0.0.1:2/a,\r\n"}
    endpoint = endpoint_for(name, {}, ENVIRON | replicas)
    assert endpoint.urls == ("http://127.0.0.1:1/a", "http://127.0.0.1:2/a")
    assert (endpoint.hosted, endpoint.key, endpoint.quota) == (False, KEY, "shared")


@pytest.mark.parametrize(
    ("name", "given", "url"),
    [
        ("azure", "https://lab.openai.azure.com/", "https://lab.openai.azure.com/openai/v1"),
        ("azure", "http://127.0.0.1:9/openai", "http://127.0.0.1:9/openai/v1"),
        ("anthropic", "http://127.0.0.1:9/v1/messages", "http://127.0.0.1:9"),
        ("Llama.cpp", "http://127.0.0.1:9", LOOPBACK),
        ("openai", f"{LOOPBACK}/chat/completions", LOOPBACK),
        ("openai", "http://[::1]:9", "http://[::1]:9"),
        ("vllm", "http://messages", "http://messages/v1"),
    ],
)
def test_urls_as_people_write_them(name, given, url):
    assert endpoint_for(name, {"base_url": given}, ENVIRON).urls == (url,)


def test_settings_win_over_variables_and_defaults():
    environ = ENVIRON | {"OPENAI_API_BASE": "http://127.0.0.1:1", "MINE": f" {KEY}2\n"}
    assert endpoint_for("openai", {}, environ).urls == ("http://127.0.0.1:1",)
    plain = {"rpm": 60, "cache": False, "quota": "per-model", "timeout": 5, "patience": 0}
    endpoint = endpoint_for("openai", {"base_url": [LOOPBACK], "key_env": "MINE", **plain}, environ)
    assert (endpoint.urls, endpoint.key) == ((LOOPBACK,), f"{KEY}2")
    assert {field: getattr(endpoint, field) for field in plain} == plain
    assert endpoint_for("openai", {}, ENVIRON).quota == "per-model"
    assert endpoint_for("openrouter", {}, ENVIRON).quota == "shared"


def test_replicas_add_concurrency():
    two = endpoint_for("vllm", {"base_url": [LOOPBACK, "http://127.0.0.1:8/v1"]}, {})
    assert two.concurrency == 2 * endpoint_for("vllm", {}, {}).concurrency


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lab", {"base_url": LOOPBACK}),
        ("lab", {"preset": "openai", "base_url": LOOPBACK}),
        ("lab", {"preset": "anthropic", "base_url": LOOPBACK}),
        ("lab", {"preset": "openai", "base_url": "https://api.openai.com.example/v1"}),
        ("lab", {"preset": "openai", "base_url": "https://api.openai.com@example.test/v1"}),
        ("lab", {"preset": "openai", "base_url": ["https://api.openai.com/v1", LOOPBACK]}),
        ("openai", {"preset": "vllm", "base_url": LOOPBACK}),
        ("azure-openai", {"base_url": LOOPBACK}),
    ],
)
def test_a_vendors_key_goes_to_no_other_host(name, settings):
    endpoint = endpoint_for(name, settings, ENVIRON | {"OPENAI_ORG_ID": "org-1"})
    assert (endpoint.key, endpoint.hosted, endpoint.headers) == (None, False, {})


def test_a_named_endpoint_has_the_key_of_its_host():
    environ = ENVIRON | {"MY_LAB_API_KEY": "lab-key", "OPENAI_ORG_ID": "org-1"}
    assert endpoint_for("my-lab", {"base_url": LOOPBACK}, environ).key == "lab-key"
    vendor = endpoint_for("my-lab", {"preset": " OpenAI"}, environ)
    assert (vendor.key, vendor.headers) == (KEY, {"OpenAI-Organization": "org-1"})


@pytest.mark.parametrize(
    ("name", "settings", "environ", "cause"),
    [
        ("opnai", {}, {}, "nearest is 'openai'"),
        ("lab", {"preset": "vlm"}, {}, "nearest is 'vllm'"),
        ("lab", {"rpm": 5}, {}, "base_url"),
        ("azure", {}, {}, "AZURE_OPENAI_ENDPOINT"),
        ("openai", {}, {"OPENAI_API_KEY": f"Bearer {KEY}"}, "key alone"),
        ("openai", {}, {"OPENAI_API_KEY": f"{KEY}\nX: y"}, "key alone"),
        ("openai", {}, {"OPENAI_API_KEY": f"“{KEY}”"}, "key alone"),
        ("mock", {"key_env": "LAB_KEY"}, {}, "set LAB_KEY"),
        ("mock", {"key_env": KEY}, {}, "not the key itself"),
        ("mock", {"headers": {"X-A": "${UNSET}"}}, {}, "UNSET"),
        ("mock", {"headers": {"X-A": "${A}"}}, {"A": f"{KEY}\r\nX: y"}, "line break"),
        ("mock", {"headers": {f"X-Key: {KEY}": ""}}, {}, "header name"),
        ("mock", {"proxy": f"socks5://me:{KEY}@127.0.0.1:9"}, {}, "proxy"),
        *[
            ("mock", {}, {"MOCK_BASE_URL": url}, "MOCK_BASE_URL")
            for url in (
                *(KEY, "localhost:8000", "http://", "http://[::1", "http://a:b", "http://a b"),
                *("http://a:99999", f"http://a/v1?key={KEY}", "http://a\n/v1", "http://a..b", ","),
            )
        ],
    ],
)
def test_bad_settings_name_the_cause_and_never_the_key(name, settings, environ, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        endpoint_for(name, settings, environ)
    assert KEY not in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_secrets_survive_pickling_and_leave_out_what_is_public():
    settings = {
        "base_url": "http://me:p%40ss@127.0.0.1:9/v1",
        "proxy": "http://me:proxy-word@127.0.0.1:8",
        "headers": {"X-Team": "team ${TEAM}", "X-Auth": "Token written-out", "X-Title": "sweep"},
    }
    endpoint = endpoint_for("mock", settings, ENVIRON | {"TEAM": "from-variable"})
    assert endpoint.headers["X-Team"] == "team from-variable"
    found = secrets(pickle.loads(pickle.dumps(endpoint)))
    hidden = [KEY, "Token written-out", "from-variable", "written-out", "proxy-word"]
    assert found == [*hidden, "p%40ss", "p@ss"]


@pytest.mark.parametrize("header", ["Authorization", "X-Authority", "Cookie", "X-Signature"])
def test_a_header_that_may_be_a_secret_is_redacted(header):
    table = {"base_url": "http://127.0.0.1:9/v1", "headers": {header: "hunter22", "X-Team": "a"}}
    assert secrets(endpoint_for("lab", table, {})) == ["hunter22"]
