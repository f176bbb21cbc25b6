import json
import re
import shutil

import pytest
import typer
from filelock import FileLock
from playwright.sync_api import expect, sync_playwright

from tausweep.cli.results import compare, report
from tausweep.errors import UsageError
from tausweep.report.html import explorer
from tausweep.report.html.page import write_page
from tausweep.store.journal import Entry, journal_line
from tausweep.store.reader import load_run
from tests.engine.analysis.stored import call, group, write_run, write_triage
from tests.engine.report.pages import nights, remembering, written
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


@pytest.fixture(scope="module", params=[(1280, 800), (390, 844)], ids=["laptop", "phone"])
def tab(browser, request):
    width, height = request.param
    context = browser.new_context(viewport={"width": width, "height": height})
    yield context.new_page()
    context.close()


@pytest.fixture
def show(tab):
    """Opens a page in the screen's one tab. No script may fail, and nothing may be too wide."""
    problems = []

    def note(problem):
        problems.append(problem)

    def opened(address):
        tab.goto(address if isinstance(address, str) else address.as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"]
        return tab

    tab.on("pageerror", note)
    yield opened
    tab.goto("about:blank")
    tab.remove_listener("pageerror", note)
    assert problems == []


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
    expect(page.locator("figure svg")).to_have_count(6)
    expect(page.locator(".warning")).to_contain_text("INCOMPLETE")
    expect(page.locator("#manifest")).to_contain_text("hashes.database")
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


# From here on, each test runs at a laptop's size and at a phone's.

TELECOM = "[mobile_data_issue]airplane_mode_on|bad_network_preference|bad_vpn|data_mode_off|{}"


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """Three nights of one day. In the last, tasks 1 and 2 broke."""
    folder = tmp_path_factory.mktemp("week")
    runs = [str(night) for night in nights(folder)]
    for command, name in ((report.command, "report.html"), (compare.command, "compare.html")):
        with pytest.raises(typer.Exit):
            command(runs, html=folder / name)
    return folder


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two agents on one model, whose intervals overlap though one is surely better."""
    folder = tmp_path_factory.mktemp("pair")

    def episode(task, trial):
        uncounted = {"calls": [call(cached_tokens=None, input_tokens=5000)]}
        if (task, trial) != (3, 1):
            return uncounted
        found = {"role": "tool", "by": "agent", "content": "seat " * 80 + "3RK2T9"}
        return uncounted | {"messages": [{"role": "user", "by": "user", "content": "Hi"}, found]}

    def task(at):
        return {"instruction": "Cancel 3RK2T9."} if at == 5 else {}

    sides = {"worse": "1100 " * 8 + "1111 " * 4, "better": "1111 " * 12}
    agents = [
        group(outcomes + "0000 " * 12, label=label, episode=episode, task=task)
        for label, outcomes in sides.items()
    ]
    return written(write_run(folder, *agents))


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """Eleven unfinished agents on two domains, in a file with room for 24 conversations."""
    groups = [
        group(
            " ".join("1" if task <= at // 2 else "0" for task in range(6)) + " .",
            model=f"openai/m{at}",
            domain=domain,
            episode=lambda *_, at=at: {"cost": 0.01 * (1 + at * 7 % 11)},
        )
        for domain in ("shop", "bank")
        for at in range(11)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(explorer, "MOST_CONVERSATIONS", 24)
        return written(write_run(tmp_path_factory.mktemp("crowd"), *groups))


@pytest.fixture(scope="module")
def stalled(tmp_path_factory):
    """Long task names and many trials, with replies in the journal for a missing episode."""
    folder = tmp_path_factory.mktemp("stalled")
    names = [TELECOM.format(f"fault_{at}[PERSONA:None]") for at in range(50)]
    setup, suite, rows = group(("1" + "." * 119 + " ") * 50, task=lambda at: {"id": names[at]})
    write_run(folder, (setup, suite, rows))
    replies = [("0" * 16, "agent"), ("0" * 16, "user"), ("0" * 16, "tool")]
    lines = [
        journal_line(tuple(Entry(episode, 0, "r", 0, by, 0, 0, 0, 1, 1, 0, 0, 2.0, False)), b"{}")
        for episode, by in (*replies, (rows[0]["episode_id"], "agent"))
    ]
    (folder / "journal").mkdir()
    (folder / "journal" / "1.log").write_bytes(b"".join([*lines, lines[0], b"\0\0\n", b"cut"]))
    return written(folder)


@pytest.fixture(scope="module")
def broken_trend(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trend")
    outcomes = ["1 0 1", "1 0", "1 1 1", ". . ."]
    return written(
        *(
            write_run(folder / f"night-{day}", group(each, seed=0, rules={"max_steps": day}))
            for day, each in enumerate(outcomes, 1)
        )
    )


def test_back_and_forward_show_what_the_controls_say(show, pair):
    page = show(pair)
    page.select_option("#group", index=1)
    page.select_option("#group", index=0)
    page.select_option("#outcome", "flaky")
    page.go_back()
    expect(page.locator("#grid .task")).to_have_count(24)
    page.go_forward()
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#outcome")).to_have_value("flaky")
    expect(page.locator("#grid .task")).to_have_count(8)
    page.select_option("#tag", "failed")
    page.select_option("#group", index=1)
    page.select_option("#outcome", "")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#group :checked")).to_have_text("shop · better")
    expect(page.locator("#tag")).to_have_value("failed")
    expect(page.locator("#grid .task")).to_have_count(12)


def test_the_address_holds_the_place(show, pair):
    page = show(pair)
    page.select_option("#group", index=1)
    page.select_option("#outcome", "pass")
    page.fill("#search", "(2/3)")
    expect(page.locator("#grid .task")).to_have_count(1)
    page.get_by_label("Task 2, trial 3").click()
    address = page.url
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    page.goto("about:blank")
    show(address).reload()
    expect(page.locator("#reader-title")).to_have_text("Task 2 · shop · better")
    expect(page.locator("article > h3")).to_have_text("Trial 3 passed")
    page.get_by_text("Close").click()
    page.get_by_role("link", name="Profile").click()
    expect(page.locator("#search")).to_have_value("(2/3)")
    expect(page.locator("#outcome")).to_have_value("pass")
    assert "open=" not in page.url


def test_money_counts_unscored_replies(show, stalled):
    money = show(stalled).locator("#profile")
    expect(money).to_contain_text("made 2 more requests, which cost $4.00")
    expect(money).to_contain_text("In all: $16.50 for 102 requests")


def test_money_has_a_row_for_each_agent_and_no_claim_about_an_unknown_cache(show, pair):
    rows = show(pair).locator("#profile table").first.locator("tbody tr")
    expect(rows.locator("td:first-child")).to_have_text(
        ["agent · openai/m (worse)", "agent · openai/m (better)"]
    )
    expect(rows.locator("[data-label=Cached]")).to_have_text(["?", "?"])
    assert "little input" not in rows.page.content().lower()


def test_search_covers_every_group_and_marks_its_hits(show, pair):
    page = show(pair)
    lit = page.locator("#grid button:not(.dim)")
    page.fill("#search", "3rk2t9")
    expect(page.locator("#shown")).to_contain_text("Found in 2 episodes, over all setups.")
    expect(lit).to_have_count(2)
    expect(page.locator("#grid mark")).to_have_text(["5", "5"])
    lit.last.click()
    expect(page.locator(".transcript details mark")).to_have_text("3RK2T9")
    expect(page.locator(".transcript mark")).to_be_in_viewport()
    page.keyboard.press("Escape")
    for typed, task in (("Task 7", "7"), ("1", "1")):
        page.fill("#search", typed)
        expect(page.locator("#grid .name")).to_have_text([task, task])


@pytest.mark.parametrize("name", ["report.html", "compare.html"])
def test_a_regression_shows_its_verdict_and_conversations(show, week, name):
    page = show(week / name)
    expect(page.locator("#verdict h2")).to_have_text("Verdict: regressed")
    expect(page.locator("#verdict h2")).to_be_in_viewport()
    expect(page.locator(".changes li")).to_have_text([f"Task {n} broke 12/12 → 0/6" for n in "12"])
    page.locator(".changes a").first.click()
    expect(page.locator(".whose")).to_contain_text(["night-2", "night-3"])
    before, after = (page.locator(".row.first > ol").nth(side) for side in (0, 1))
    expect(before).to_contain_text('{"order": 1}')
    expect(after).to_contain_text('{"order": 99}')
    expect(after.locator(".call")).to_be_in_viewport()
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    page.get_by_label("Next task").click()
    expect(page.locator("#reader-title")).to_contain_text("Task 2")


def test_a_comparison_of_two_agents_of_three_bills_each_for_its_own(show, tmp_path):
    run = write_run(tmp_path, *(group("10 11", model=f"openai/{name}") for name in "abc"))
    with pytest.raises(typer.Exit):
        compare.command([f"{run}:a", f"{run}:b"], html=tmp_path / "page.html")
    page = show(tmp_path / "page.html")
    expect(page.locator("#verdict h2")).to_have_text("Verdict: no significant change")
    requests = page.locator("#profile [data-label=Requests]")
    expect(requests).to_have_text(["4", "4", "4", "12"])


def test_a_trend_outlasts_an_empty_night_and_says_what_it_leaves_out(show, broken_trend):
    page = show(broken_trend)
    chart = page.get_by_role("img", name="Trend on shop")
    expect(chart.locator("text", has_text="night")).to_have_text(["night-1", "night-3"])
    for reason in (
        "no verdict yet, as night-4 is incomplete",
        "night-2 is not in the trend of shop · m, as it lacks 1 task (2)",
        "night-4 is not in the trend of shop · m, as it scored no episode",
    ):
        expect(page.locator("#scores")).to_contain_text(reason)
    expect(page.locator("#details code")).to_have_text("tausweep compare")
    assert "`" not in page.locator("#details").inner_text()


def test_many_agents_are_ranked_sorted_and_told_apart(show, crowd):
    page = show(crowd)
    assert page.locator(".warning").bounding_box()["height"] < 150
    board = page.locator(".board").first
    names = board.locator("tbody a")
    expect(names).to_have_text([f"m{at}" for at in (10, 8, 9, 6, 7, 4, 5, 2, 3, 0, 1)])
    board.get_by_role("button", name="Cost per episode").click()
    expect(names).to_have_text([f"m{at}" for at in (0, 8, 5, 2, 10, 7, 4, 1, 9, 6, 3)])
    board.get_by_role("button", name="Cost per episode").click()
    expect(names.first).to_have_text("m3")
    figure = page.locator("figure", has_text="Cost against success on shop")
    points = figure.locator("svg text", has_text=re.compile(r"^\d+$"))
    expect(points).to_have_text([str(at) for at in range(1, 12)])
    expect(figure.locator("li").first).to_have_text("1. m10")
    looks = """dots => dots.map(getComputedStyle).map(s => s.backgroundColor + s.borderRadius)"""
    assert len(set(figure.locator(".dot").evaluate_all(looks))) == 11


def test_a_sample_holds_every_task_and_says_that_it_is_one(show, crowd):
    page = show(crowd)
    data = json.loads(page.locator("#data").text_content())
    domains = {each["key"]: each["title"].split()[0] for each in data["groups"]}
    held = {(domains[name.split("/")[0]], name.split("/")[1]) for name in data["episodes"]}
    assert len(held) == 12
    fill = "cell => getComputedStyle(cell).backgroundColor"
    page.select_option("#group", index=1)
    dead, live = (page.locator(f"#grid .fail{kind}").first for kind in (".absent", ":not(.absent)"))
    assert dead.evaluate(fill) != live.evaluate(fill)
    page.fill("#search", "all set")
    expect(page.locator("#shown")).to_contain_text("Only this file's sample was searched")


def test_the_gap_between_two_agents_is_stated(show, pair):
    page = show(pair)
    expect(page.locator(".board .rank")).to_have_text(["1", "2"])
    best = page.locator("#ranking tbody tr").first
    expect(best).to_be_visible()
    expect(best.locator("[data-label='Ahead of next']")).to_have_text("+0.167")
    expect(best.locator("[data-label=p]")).to_have_text("<0.001")
    expect(page.get_by_text("pass^1 is the chance that one trial")).to_be_visible()
    expect(page.locator(".board thead button", has_text="Cost per")).to_have_count(2)


def test_a_failing_trial_opens_at_its_first_wrong_step_with_no_triage(show, week):
    page = show(week / "report.html")
    page.get_by_label("Task 0, trial 5").click()
    expect(page.locator(".quoted .wrong .call")).to_contain_text('{"order": 99}')
    expect(page.locator(".quoted .wrong")).to_be_in_viewport(ratio=1)
    assert page.locator("dialog header").bounding_box()["height"] < 100
    assert page.locator("article").bounding_box()["y"] < 160
    expect(page.locator(".diff .differs")).to_have_text(['"amount": 1.0,', '"amount": 1,'])
    assert page.locator(".diff .differs").first.bounding_box()["width"] > 150
    page.get_by_text("Set beside a passing trial").click()
    expect(page.locator(".aligned summary").first).to_contain_text("7 earlier steps")
    expect(page.locator(".row.first .wrong")).to_be_in_viewport()
    expect(page.locator(".row.first .who")).to_contain_text(["7 · agent", "5 · agent"])
    page.get_by_label("Next trial").click()
    expect(page.locator("#reader-title")).to_contain_text("Task 1")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("article > h3")).to_have_text("Trial 5 failed")


def test_long_task_names_are_whole_and_leave_their_costs_in_view(show, stalled):
    page = show(stalled)
    cut = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert page.locator("#grid .name").evaluate_all(cut) == 0
    assert page.locator(".scroll", has_text="Most expensive tasks").evaluate_all(cut) == 0
    expect(page.locator("#grid .task")).to_have_count(42)
    expect(page.locator("#shown")).to_contain_text("The first 42 tasks are drawn")
    page.locator("#profile td a").nth(3).click()
    expect(page.locator("#grid .name")).to_have_text([TELECOM.format("fault_3[PERSONA:None]")])
    expect(page.locator("#grid .name")).to_be_in_viewport()


def test_costs_stand_by_the_agents_name_and_lists_of_tasks_lead_to_the_grid(show, pair):
    page = show(pair)
    for cell in page.locator(".board tbody tr").first.locator("th, .lead, .cost").all():
        expect(cell).to_be_in_viewport(ratio=0.99)
    page.locator("#details summary", has_text="worse").click()
    page.get_by_role("link", name="Flaky: 8 tasks").click()
    expect(page.locator("#grid .task")).to_have_count(8)
    expect(page.locator("#grid")).to_be_in_viewport()


def test_the_viewer_follows_runs_and_tells_going_from_killed(show, week, tmp_path):
    setup, suite, rows = group("111111 " * 6)
    draft = write_run(tmp_path / "draft", (setup, suite, rows))
    live = write_run(tmp_path / "live", (setup, suite, []), launch={"ended": None}, day=2)
    with serving(*TAUSWEEP, "view", week / "night-1", live) as server:
        with FileLock(live / ".lock"):
            page = show(server.url)
            expect(page.locator("#live")).to_contain_text("The run is going", timeout=60_000)
            expect(page.locator("#live")).to_contain_text("As of")
            (draft / "episodes" / "0000.parquet").rename(live / "episodes" / "0000.parquet")
            expect(page.locator("#verdict h2")).to_be_visible(timeout=60_000)
        expect(page.locator("#live")).to_contain_text("The run was killed", timeout=60_000)
        held = []
        page.route("**/search?*", lambda route: held.append(route), times=1)
        with page.expect_request("**/search?*"):
            page.fill("#search", "all set")
        expect(page.locator("#shown")).to_have_text("Searching…")
        expect(page.locator("#grid .task")).to_have_count(0)
        held[0].continue_()
        expect(page.locator("#shown")).to_contain_text("Found in 72 episodes")
    page.get_by_label("Task 0, trial 0").first.click()
    expect(page.locator("article")).to_contain_text("The viewer has stopped")


@pytest.fixture(scope="module")
def history(week, tmp_path_factory):
    folder = shutil.copytree(week, tmp_path_factory.mktemp("history"), dirs_exist_ok=True)
    outcomes = enumerate(("passed", "passed", "regressed"), 1)
    listed = [{"name": f"night-{day}", "outcome": outcome} for day, outcome in outcomes]
    (folder / "history.json").write_text(json.dumps({"nights": listed}))
    with serving(*TAUSWEEP, "view", folder) as server:
        yield server.url


def test_a_sign_of_memory_is_shown_on_its_episode(visit, tmp_path):
    page = visit(written(remembering(tmp_path)).as_uri())
    expect(page.locator(".warning")).to_contain_text("(unseen_id): in 2 of 6 episodes")
    page.select_option("#tag", "flag: unseen_id")
    lit = page.locator("#grid button:not(.dim)")
    expect(lit).to_have_count(2)
    lit.first.click()
    expect(page.locator(".finding")).to_contain_text("In message 1, the agent used L-1077")
    expect(page.locator(".transcript > li", has_text="unseen_id")).to_contain_text("L-1077")


def test_the_viewer_opens_a_history(show, history):
    page = show(history)
    expect(page.locator("#verdict h2")).to_have_text("Verdict: regressed")
    expect(page.get_by_role("img", name="Trend on shop")).to_be_visible()
    expect(page.locator("#group option")).to_contain_text(["night-3", "night-2", "night-1"])
    page.locator(".changes a").last.click()
    expect(page.locator(".row.first .call")).to_contain_text(['{"order": 2}', '{"order": 99}'])
