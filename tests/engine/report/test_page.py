import pytest
from playwright.sync_api import expect, sync_playwright

from tausweep.errors import UsageError
from tausweep.report.html import explorer
from tausweep.report.html.page import write_page
from tausweep.store.reader import load_run
from tests.engine.analysis.stored import group, write_run, write_triage
from tests.support import TAUSWEEP, program, serving

HOSTILE = "</script><!--<script><img src=x onerror=\"document.title='ran'\"> $x^$ {{ 7*7 }}"
OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]  # fmt: skip


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def episode(task, trial):
        toggle = [{"name": "toggle_data", "arguments": HOSTILE}]
        said = {"role": "user", "by": "user", "content": HOSTILE, "tool_calls": toggle}
        return {"messages": [said], "flags": ["truncated"]} if (task, trial) == (2, 0) else {}

    folder = tmp_path_factory.mktemp("run")
    first = group(
        "111 101 00.",
        label=HOSTILE,
        episode=episode,
        task=lambda at: {"id": HOSTILE, "instruction": HOSTILE} if at == 2 else {},
    )
    write_run(folder, first, group("000 000 001"))
    triaged = {"setup": first[0].id, "task_id": "1", "trial": 1, "class": "wrong_argument"}
    found = {
        "first_wrong_step": 1,
        "detail": HOSTILE,
        "cosmetic": False,
        "customer_suspected": False,
    }
    write_triage(folder, "classes", [triaged | found])
    write_page([load_run(folder)], folder / "page.html")
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test on any console message or request for anything else."""
    context, problems = browser.new_context(), []

    def opened(url, early_script=""):
        page = context.new_page()
        page.add_init_script(early_script)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda sent: sent.url.startswith(url) or problems.append(sent.url))
        page.goto(url)
        return page

    yield opened
    context.close()
    assert problems == []


@pytest.fixture
def page(visit, run):
    return visit((run / "page.html").as_uri())


def test_a_failing_trial_opens_and_stands_beside_a_passing_one(page):
    page.get_by_label("Task 1, trial 1").click()
    reader = page.locator("dialog")
    expect(reader.locator("aside")).to_contain_text("You want refund number 1.")
    expect(reader.locator("aside .call")).to_contain_text('{"order": 1}')
    expect(reader.locator(".diff tbody td")).to_have_text(
        ["orders 7 status", '"refunded"', '"pending"']
    )
    expect(reader.locator(".finding")).to_contain_text("wrong_argument")
    expect(reader.locator(".transcript .wrong .call")).to_contain_text("refund")
    page.get_by_text("Set beside a passing trial").click()
    expect(reader.locator("article > h3")).to_have_text(["Trial 1 failed", "Trial 0 passed"])


def test_hostile_text_stays_text_and_the_customers_calls_show(page):
    expect(page.locator(".board tbody th").first).to_contain_text(HOSTILE)
    page.locator("#grid .task").last.locator("button").first.click()
    expect(page.locator("li.customer .text")).to_have_text(HOSTILE)
    expect(page.locator("li.customer .call")).to_have_text(f"toggle_data{HOSTILE}")
    assert page.locator("img").count() == 0
    assert page.title().endswith("tausweep")


def test_a_source_is_what_the_model_wrote_or_was_shown(visit, tmp_path):
    messages = [
        {"role": "assistant", "by": "agent", "content": "Hello.", "source": "Thought: greet."},
        {"role": "tool", "by": "agent", "content": "4 seats", "source": "5 seats"},
    ]
    write_run(tmp_path, group("1", episode=lambda *_: {"messages": messages}))
    write_page([load_run(tmp_path)], tmp_path / "page.html")
    page = visit((tmp_path / "page.html").as_uri())
    page.get_by_label("Task 0, trial 0").click()
    expect(page.locator(".transcript summary")).to_have_text(
        ["As the model wrote it", "As the model was shown it"]
    )


def test_a_long_label_leaves_the_costs_in_view_on_a_laptop(visit, tmp_path):
    label = "anthropic/claude-sonnet-4-5+policy=workflow"
    write_run(tmp_path, group("10", label=label, domain="tau3-telecom"))
    write_page([load_run(tmp_path)], tmp_path / "page.html")
    page = visit((tmp_path / "page.html").as_uri())
    page.set_viewport_size({"width": 1280, "height": 800})
    card = page.locator(".card:has(.board)")
    assert card.evaluate("card => card.scrollWidth - card.clientWidth") == 0


def test_the_keyboard_alone_will_do(page):
    page.keyboard.press("/")
    for key in ("Tab", "ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("article > h3")).to_have_text("Trial 1 failed")
    expect(page.locator("#reader-body")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.get_by_label("Task 1, trial 1")).to_be_focused()


def test_a_field_entered_while_the_page_loads_is_left_alone(visit, run):
    enter = """new MutationObserver(() => document.getElementById("search")?.focus())
        .observe(document, {childList: true, subtree: true})"""
    page = visit((run / "page.html").as_uri(), early_script=enter)
    page.evaluate("new Promise(requestAnimationFrame)")
    expect(page.locator("#search")).to_be_focused()


def test_filters_and_search(page):
    lit = page.locator("#grid button:not(.dim)")
    page.select_option("#outcome", "flaky")
    expect(page.locator("#grid .name")).to_have_text(["1"])
    page.select_option("#outcome", "")
    page.select_option("#tag", "flag: truncated")
    expect(lit).to_have_count(1)
    page.select_option("#tag", "")
    page.select_option("#group", index=1)
    expect(lit).to_have_count(9)
    page.fill("#search", "PLEASE (2/2)")
    expect(lit).to_have_count(1)
    page.fill("#search", "refund number 0")
    expect(page.locator("#grid mark")).to_have_text(["0", "0"])
    expect(lit).to_have_count(0)


def test_charts_follow_the_colour_scheme_and_a_phone_does_not_scroll_sideways(page):
    expect(page.locator("figure svg")).to_have_count(5)
    expect(page.locator(".warning")).to_contain_text("INCOMPLETE")
    expect(page.locator("#evidence")).to_contain_text("hashes.database")
    fills = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        fills.add(page.locator("svg text").first.evaluate("text => getComputedStyle(text).fill"))
    assert len(fills) == 2
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator("html").evaluate("root => root.scrollWidth") <= 360
    page.set_viewport_size({"width": 360, "height": 400})
    page.get_by_label("Task 1, trial 1").click()
    task, trial = (page.locator(name).bounding_box() for name in ("aside", "article"))
    assert task["y"] + task["height"] <= trial["y"]


def test_a_large_run_holds_a_stated_sample_and_nights_a_trend(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(explorer, "MOST_CONVERSATIONS", 3)
    nights = [write_run(tmp_path / str(day), group("1110 1111"), day=day) for day in (1, 2)]
    write_page([load_run(night) for night in nights], tmp_path / "page.html")
    page = visit((tmp_path / "page.html").as_uri())
    expect(page.get_by_role("img", name="Trend on shop")).to_be_visible()
    expect(page.locator("#episodes .lede")).to_contain_text("a sample of 3 of the 8")
    page.get_by_label("Task 0, trial 3").click()
    expect(page.locator("article")).to_contain_text("Refund please (0/3)")
    page.keyboard.press("Escape")
    page.get_by_label("Task 0, trial 2").click()
    expect(page.locator("article")).to_contain_text("Not in this page's sample")


def test_the_served_page_asks_for_conversations(visit, run):
    with serving(*TAUSWEEP, "view", run) as server:
        page = visit(server.url)
        page.fill("#search", "toggle_DATA")
        lit = page.locator("#grid button:not(.dim)")
        expect(lit).to_have_count(1)
        lit.click()
        expect(page.locator("li.customer .text")).to_have_text(HOSTILE)


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(UsageError, match="Cannot write"):
        write_page([load_run(write_run(tmp_path, group(".")))], tmp_path)
