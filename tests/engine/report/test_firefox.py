import pytest
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.engine.report.pages import nights, written
from tests.support import program

# Whatever Firefox still asks for goes to a closed port on loopback, and it looks up no name.
OFFLINE = {
    "network.proxy.type": 1, "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.proxy.http": "127.0.0.1", "network.proxy.http_port": 9,
    "network.proxy.ssl": "127.0.0.1", "network.proxy.ssl_port": 9,
    "network.dns.disabled": True, "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False, "browser.region.network.url": "", "dom.push.enabled": False,
    "browser.safebrowsing.update.enabled": False, "extensions.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False, "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}  # fmt: skip


@pytest.fixture
def firefox(monkeypatch):
    monkeypatch.setenv("SE_OFFLINE", "true")
    options = FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("--headless")
    for name, value in OFFLINE.items():
        options.set_preference(name, value)
    with Firefox(options, FirefoxService(program("geckodriver"), host="127.0.0.1")) as driver:
        yield driver


def test_the_main_path(firefox, tmp_path):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def shows(selector, words):
        text = "return document.querySelector(arguments[0])?.innerText ?? ''"
        WebDriverWait(firefox, 30, 0.05).until(
            lambda _: words in firefox.execute_script(text, selector), f"{selector}: {words}"
        )

    firefox.get(written(*nights(tmp_path)).as_uri())
    shows("#verdict h2", "Verdict: regressed")
    assert find("figure svg").size["height"] > 100
    find(".changes a").click()
    shows("dialog[open] .row.first", '{"order": 99}')
    firefox.refresh()
    shows("dialog[open] .row.first", '{"order": 1}')
    find("#close").click()
    Select(find("#outcome")).select_by_value("flaky")
    shows("#shown", "1 of 6 tasks")
    firefox.back()
    shows("#shown", "6 of 6 tasks")
    firefox.forward()
    find("#search").send_keys("99")
    shows("#shown", "Found in 2 episodes")
    find("#grid button:not(.dim)").click()
    shows("dialog[open] .transcript .wrong mark", "99")
