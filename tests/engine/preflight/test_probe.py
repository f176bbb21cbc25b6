"""`run --probe`, against scripted servers that each have one fault, and against a real one."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tausweep.messages import Message
from tausweep.models.providers.configure import endpoint_for
from tausweep.models.providers.presets import url_remedy
from tausweep.plan.sweep import Sweep
from tausweep.preflight import checks as probe_checks
from tausweep.preflight.report import print_probe
from tausweep.preflight.target import Failed, Probe
from tests.llama import llama_url  # noqa: F401
from tests.support import cli, mock_provider, reference

KEY = "probe-key-0123456789abcdef"
MARKUP = '<tool_call>{"name": "find_guest", "arguments": {}}</tool_call>'


def words(messages):
    return sum(len((message.get("content") or "").split()) for message in messages)


def completion(request, usage=True, finish="stop", **message):
    counted = {"prompt_tokens": words(request["messages"]), "completion_tokens": 10}
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
    return 200, {"choices": [choice], "usage": counted if usage else None}


def error(status, message):
    return status, {"error": {"message": message}}


def calling(name, arguments):
    return [{"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}]


def sound(request, **options):
    """A model that does as it is asked. A token is a word."""
    messages = request["messages"]
    first, last = messages[0]["content"], messages[-1]["content"]
    if "What reference" in last:
        found = re.search(r"My reference is (\S+)\.", json.dumps(messages))
        return completion(request, content=found[1] if found else "None.", **options)
    if asked := re.search(r"call your tool (\w+) now. Its arguments: (.*)\.$", last):
        name, arguments = asked.groups()
        if "tools" in request:
            return completion(request, tool_calls=calling(name, arguments), **options)
        action = f'Action:\n{{"name": "{name}", "arguments": {arguments}}}'
        return completion(request, content=action, **options)
    if "metExpectation" in first:
        verdict = {"results": [{"expectedOutcome": "x", "metExpectation": False}]}
        return completion(request, content=json.dumps(verdict), **options)
    return completion(request, content="Very well.", **options)


def as_agent(script):
    """The customer, who has no tools, is sound."""
    return lambda request: script(request) if "tools" in request else sound(request)


def agent_says(**message):
    return as_agent(lambda request: completion(request, **message))


def cutting(limit, **options):
    """As Ollama does: the oldest messages go, the system prompt stays, and nothing is said."""

    def script(request):
        system, *rest = request["messages"]
        while len(rest) > 1 and words([system, *rest]) > limit:
            rest.pop(0)
        return sound({**request, "messages": [system, *rest]}, **options)

    return script


@contextmanager
def server(script):
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append(request)
            if not (answer := script(request)):
                ending.wait(30)
                return
            body = json.dumps(answer[1]).encode()
            self.send_response(answer[0])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    ending = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{running.server_port}/v1", seen
        finally:
            ending.set()
            running.shutdown()


@pytest.fixture
def probe_at(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAB_KEY", KEY)

    def run(url, preset="generic", prices=None, **options):
        lab = {"base_url": url, "preset": preset, "key_env": "LAB_KEY", "prices": prices}
        usual = {"domain": "hotel", "model": "lab/m", "user_model": "lab/m"}
        status = print_probe(Sweep.new(None, {**usual, "endpoints": {"lab": lab}, **options}))
        assert not list(tmp_path.iterdir())
        return status, " ".join(capsys.readouterr().out.split())

    return run


@pytest.fixture
def probe(probe_at):
    def run(script, *arguments, **options):
        with server(script) as (url, seen):
            return *probe_at(url, *arguments, **options), seen

    return run


def test_a_sound_server_passes_and_the_spending_is_told(probe):
    status, said, seen = probe(sound, prices={"*": {"input": 1000, "output": 1000}})
    tokens = sum(words(request["messages"]) + 10 for request in seen)
    assert status == 0
    assert "warning" not in said
    assert f"It took 6 requests, {tokens:,} tokens and ${tokens / 1000:.2f}." in said

    first, second, _ = (request for request in seen if "tools" in request)
    assert "find_guest" in [tool["function"]["name"] for tool in first["tools"]]
    assert [message["role"] for message in second["messages"][-2:]] == ["assistant", "tool"]


def test_a_model_is_probed_once_however_many_setups_it_is_in(probe):
    _, _, seen = probe(sound, policy=["published", "none"], persona=["none", "terse"], trials=9)
    assert len(seen) == 6
    _, _, seen = probe(sound, model=["lab/a", "lab/b"])
    assert sorted(request["model"] for request in seen) == [*"aaabbbmmm"]


@pytest.mark.parametrize(
    ("preset", "named", "unnamed"),
    [
        ("vllm", "--enable-auto-tool-choice and --tool-call-parser", "--jinja"),
        ("sglang", "--tool-call-parser", "--enable-auto-tool-choice"),
        ("llamacpp", "--jinja", "--tool-call-parser"),
        ("generic", "for sglang, --tool-call-parser; for llamacpp, --jinja", "ollama"),
    ],
)
def test_unparsed_markup_fails_and_names_the_servers_flag(probe, preset, named, unnamed):
    status, said, _ = probe(agent_says(content=MARKUP), preset)
    assert status == 1
    assert "came as text" in said
    assert named in said
    assert unnamed not in said


def test_a_python_style_call_fails(probe):
    status, said, _ = probe(agent_says(content='[find_guest(email="a@example.com")]'))
    assert (status, "came as text" in said) == (1, True)


def test_llama_cpps_other_port_is_named_only_at_its_default_address():
    assert "9931" in url_remedy(endpoint_for("llamacpp", {}, {}))
    assert "9931" not in url_remedy(endpoint_for("vllm", {}, {}))


def refusing_results(request):
    broken = request["messages"][-1]["role"] == "tool"
    return error(400, "roles must alternate") if broken else sound(request)


def overflowing(request):
    long = words(request["messages"]) > 8192
    return error(400, "maximum context length is 8192 tokens") if long else sound(request)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (agent_says(content=None, reasoning=MARKUP), "came as text"),
        (agent_says(content="How can I help?"), "made none.*How can I help.*--tool-call-parser"),
        (agent_says(content=None, finish="length"), "empty.*raise max_tokens"),
        (agent_says(tool_calls=calling("find_guest", '{"a": ')), "not a name and a JSON object"),
        (agent_says(tool_calls=calling("find_guest<|channel|>", "{}")), "which is no tool"),
        (
            as_agent(lambda _: error(400, '"auto" tool choice requires --enable-auto-tool-choice')),
            "Start the server with --enable-auto-tool-choice",
        ),
        (refusing_results, "FAILED: second turn.*roles must alternate"),
        (overflowing, "FAILED: context.*8192.*--max-model-len"),
        (cutting(4096), "FAILED: context.*cuts long prompts silently.*--max-model-len"),
        (cutting(8192), "FAILED: context.*cuts long prompts silently"),
        (cutting(4096, usage=False), "FAILED: context.*may be cutting"),
        (lambda _: error(503, "warming up"), "3 tries failed.*warming up"),
        (lambda _: error(404, "model m does not exist"), "does not serve 'm'"),
    ],
)
def test_each_fault_is_named(probe, script, expected):
    status, said, _ = probe(script, "vllm")
    assert status == 1
    assert re.search(expected, said), said


def test_a_model_that_forgets_is_not_taken_for_a_server_that_cuts(probe):
    def forgetful(request):
        asked = "What reference" in request["messages"][-1]["content"]
        return completion(request, content="I cannot say.") if asked else sound(request)

    assert probe(forgetful)[0] == 0


def test_missing_usage_is_a_warning_unless_there_is_a_budget(probe):
    status, said, _ = probe(cutting(10**6, usage=False))
    assert status == 0
    assert "warning: usage" in said
    assert "an unknown number of tokens and an unknown cost" in said

    prices = {"*": {"input": 1, "output": 1}}
    status, said, _ = probe(cutting(10**6, usage=False), prices=prices, budget=5)
    assert status == 1
    assert "budget cannot be enforced" in said


def test_a_wrong_key_is_told_once_and_never_shown(probe):
    status, said, seen = probe(lambda _: error(401, f"Incorrect API key: {KEY}"))
    assert (status, len(seen)) == (1, 2)
    assert said.count("Set LAB_KEY to a valid key") == 1
    assert KEY not in said
    assert "nothing was spent" in said


def test_a_reply_cannot_steer_the_terminal(probe):
    _, said, _ = probe(agent_says(content="\x1b[2Jgone"))
    assert "\x1b" not in said
    assert r"\x1b[2Jgone" in said


def test_a_dead_or_silent_server_is_given_up(probe, probe_at):
    status, said = probe_at("http://127.0.0.1:9/v1")
    assert status == 1
    assert "Nothing answers" in said

    status, said, _ = probe(lambda _: None, timeout=0.2)
    assert status == 1
    assert "No reply came within 0.2 s" in said


def test_each_replica_is_probed(probe_at):
    with server(sound) as (good, _), server(agent_says(content=MARKUP)) as (bad, _):
        status, said = probe_at([good, bad])
    assert status == 1
    assert f"Agent lab/m at {bad.split('/')[2]} FAILED" in said
    assert f"Agent lab/m at {good.split('/')[2]} ok" in said


@pytest.mark.parametrize("strategy", ["react", "act"])
def test_text_agents_are_probed_in_their_format(probe, strategy):
    status, said, seen = probe(sound, agent=strategy)
    assert status == 0
    assert "ok: text action" in said
    assert not any("tools" in request for request in seen)

    status, said, _ = probe(lambda request: completion(request, content="Hm."), agent=strategy)
    assert status == 1
    assert "does not keep to the text format" in said


def test_a_react_customer_must_keep_to_its_format(probe):
    status, said, _ = probe(sound, user="react")
    assert status == 1
    assert "User Response:" in said


def test_a_customer_with_tools_must_call_them(probe):
    reference()

    def unparsed_for_the_customer(request):
        own = "toggle_airplane_mode" in json.dumps(request.get("tools"))
        return completion(request, content=MARKUP) if own else sound(request)

    assert probe(sound, domain="tau3-telecom")[0] == 0
    status, said, _ = probe(unparsed_for_the_customer, domain="tau3-telecom")
    assert status == 1
    assert re.search(r"Customer lab/m at \S+ FAILED: tool call, tau3-telecom", said)


def test_the_judge_must_give_verdicts(probe):
    reference()
    status, said, _ = probe(sound, domain="tau3-retail", judge="lab/judge")
    assert (status, "ok: verdict" in said) == (0, True)

    def chatty(request):
        judging = request["model"] == "judge"
        return completion(request, content="Looks fine.") if judging else sound(request)

    status, said, _ = probe(chatty, domain="tau3-retail", judge="lab/judge")
    assert (status, "not the JSON that was asked for" in said) == (1, True)


def test_the_command_passes_on_the_mock_and_fails_without_it(tmp_path):
    command = ("run", "--domain", "hotel", "--model", "mock/reference", "--probe")
    with mock_provider() as mock:
        done = cli(*command, env={"MOCK_BASE_URL": mock.url}, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert cli(*command, cwd=tmp_path).returncode == 1
    assert not list(tmp_path.iterdir())


def test_a_real_server_that_is_cut_short_makes_no_call(probe_at, llama_url):  # noqa: F811
    agent = {"model": "lab/smol", "max_tokens": 2}
    status, said = probe_at(
        llama_url, "llamacpp", model=agent, user="human", policy="none", timeout=600
    )
    assert status == 1
    assert re.search("FAILED: tool call, hotel.*raise max_tokens", said), said
    assert re.search(r"It took [12] requests?, [\d,]{3,} tokens", said)


async def test_a_real_context_of_8192_tokens_is_too_small(llama_url):  # noqa: F811
    options = {
        "domain": "hotel",
        "model": {"model": "llamacpp/smol", "max_tokens": 2},
        "endpoints": {"llamacpp": {"base_url": llama_url}},
    }
    (planned,) = Sweep.new(None, options).plan
    probe = Probe("agent", planned.models["agent"], "", 600, 600)
    try:
        await probe.ask([Message.system("Be brief."), Message.user("Hello.")])
        with pytest.raises(Failed, match=r"cannot fit the conversation.*--ctx-size"):
            await probe_checks.context(probe, planned)
    finally:
        await probe.model.client.close()
