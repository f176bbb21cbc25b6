"""The 20 configurations against what upstream recorded, through real requests."""

import json
import re
from hashlib import sha256
from itertools import groupby

import numpy as np
import pytest

from tausweep import UsageError, load_domain
from tausweep.episode.strategies.registry import Participants
from tausweep.errors import ProviderError, UnusableReply
from tausweep_domains.tau3.banking.retrieval import grep, sandbox
from tausweep_domains.tau3.banking.retrieval.configurations import CONFIGURATIONS
from tausweep_domains.tau3.banking.retrieval.dense import dense_index
from tausweep_domains.tau3.banking.retrieval.documents import best
from tests.domains.tau3.retrieval.stand_ins import environment, use
from tests.scripted import completion
from tests.support import reference_json

TIMING = re.compile(r"\[Timing: retrieval=\d+ms, reranking=\d+ms, total=\d+ms\]$")


@pytest.fixture(autouse=True)
def _no_command_is_run(monkeypatch):
    load_domain("tau3-banking")  # It is cached, and must not keep the patch for other tests.
    monkeypatch.setattr(sandbox, "check", lambda: None)
    dense_index.cache_clear()


def hashed(text):
    return sha256(text.encode()).hexdigest()


def test_every_configuration_has_upstreams_prompt_and_tools():
    hashes = reference_json("tau3/banking/prompt_hashes.json")["agent"]
    tools = reference_json("tau3/banking/tools.json")
    assert set(CONFIGURATIONS) == set(hashes) == set(tools)
    assert load_domain("tau3-banking").retrieval.name == "alltools"
    for name, wanted in hashes.items():
        domain = load_domain("tau3-banking").with_retrieval(name)
        participants, tasks = Participants(domain=domain, policy=domain.policy), domain.split()
        by_task = wanted if isinstance(wanted, dict) else {tasks[0].id: wanted}
        assert {
            id: hashed(participants.system_and_policy(domain.task(id))[0].text) for id in by_task
        } == by_task
        assert json.dumps(domain.schemas["agent"]) == json.dumps(tools[name])


async def test_every_recorded_search_matches(server):
    def setup(row):
        return row["config"], json.dumps(row["options"])

    rows = sorted(reference_json("tau3/banking/retrieval.jsonl.gz"), key=setup)
    assert len(rows) == 659
    for (name, options), group in groupby(rows, setup):
        async with environment(name, **json.loads(options)) as env:
            rollout = await env.reset("task_001")
            for row in group:
                result = await use(rollout, row["name"], **row["arguments"])
                text = TIMING.sub("[Timing: retrieval=0ms, reranking=0ms, total=0ms]", result.text)
                assert (result.error, hashed(text)) == (row["error"], row["sha256"]), row["id"]


def test_the_best_scores_come_first_with_ties_in_document_order():
    random = np.random.default_rng(0)
    for size, count in random.integers(1, 40, (500, 2)):
        scores = random.integers(-3, 4, size) / 2
        assert best(scores, count) == sorted(enumerate(scores), key=lambda hit: -hit[1])[:count]


async def test_requests_are_upstreams(server):
    samples = reference_json("tau3/banking/requests.json")
    for name, query in (("openai", "zzzzqqq"), ("qwen", "zzzzqqq"), (None, "freeze a debit card")):
        async with environment(f"{name}_embeddings" if name else "bm25_reranker") as env:
            await use(await env.reset("task_001"), "KB_search", query=query)
            assert env.cost is None or env.cost > 0
    sent = [(p, r | {"input": r["input"][:1]} if "input" in r else r) for p, r in server.requests]
    for sample in samples.values():
        sample["body"].pop("stream", None)
        assert (sample["path"], sample["body"]) in sent


async def test_documents_are_embedded_once_for_each_model_and_text(server, tmp_path):
    async def texts_sent(**options):
        dense_index.cache_clear()
        server.requests.clear()
        async with environment("openai_embeddings", **options) as env:
            await use(await env.reset("task_001"), "KB_search", query="fees")
        return sum(len(request["input"]) for _, request in server.requests)

    first = await texts_sent()
    files = list((tmp_path / "cache").rglob("*.npy"))
    assert 690 < len(files) < first <= 699
    assert await texts_sent() == 1
    files[0].write_bytes(files[0].read_bytes()[:200])
    assert await texts_sent() == 2
    assert await texts_sent(embedder="openai/another") == first


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("openai_embeddings", (401, {"error": {"message": "Incorrect API key provided."}})),
        ("openai_embeddings", (200, {"data": [{"embedding": [1.0]}]})),
        ("bm25_reranker", (400, {"error": {"message": "Refused."}})),
        ("bm25_reranker", completion("Quite relevant.")),
    ],
)
async def test_a_providers_failure_is_not_shown_to_the_agent(server, name, reply):
    server.intercept = lambda request: reply
    async with environment(name) as env:
        rollout = await env.reset("task_001")
        with pytest.raises((ProviderError, UnusableReply)):
            await use(rollout, "KB_search", query="fees")
        assert rollout.messages[-1].role == "user"


async def test_a_pattern_that_never_ends_is_an_error_and_the_episode_goes_on(monkeypatch):
    async with environment("grep_only") as env:
        rollout = await env.reset("task_001")
        with monkeypatch.context() as patched:
            patched.setattr(grep, "SECONDS", 0.3)
            result = await use(rollout, "grep", pattern=r"(.*\s*)*\x00")
        assert result.text == "Error: the pattern took more than 0.3 seconds to match"
        assert (await use(rollout, "grep", pattern="overdraft")).text.startswith("1. ")


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("bm52", {}, "bm25"),
        ("bm25", {"topk": 3}, "topk is refused: give one of top_k"),
        ("bm25", {"top_k": 0}, "top_k is refused"),
        ("openai_embeddings", {"embedder": "nowhere/x"}, "The embedder of openai_embeddings"),
    ],
)
def test_bad_settings_are_refused_by_name(name, options, said):
    with pytest.raises(UsageError, match=said):
        environment(name, **options)
