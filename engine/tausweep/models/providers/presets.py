"""These providers are known by name, and each has a preset of what sets it apart."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from tausweep.models.providers.endpoint import Endpoint
from tausweep.models.providers.preset import Preset
from tausweep.models.providers.tiers import BACKGROUND, FLEX, PRIORITY, Tier

GENERIC = "generic"


def _vendor(prefix: str, url: str, **differences: Any) -> Preset:
    usual: dict[str, Any] = {
        "key_envs": (f"{prefix}_API_KEY",),
        "url_envs": (f"{prefix}_BASE_URL",),
        "hosts": (re.escape(urlsplit(url).hostname or ""),),
        "priced_as": prefix.lower(),
        "quota": "per-model",
    }
    return Preset(url, **usual | differences)


def _server(prefix: str, port: int, **differences: Any) -> Preset:
    url, keys, urls = f"http://127.0.0.1:{port}/v1", f"{prefix}_API_KEY", f"{prefix}_BASE_URL"
    return Preset(url, (keys,), (urls,), base_path="/v1", **differences)


def _vertex_url(region: str) -> str:
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"


REGION = "[a-z0-9]+(?:-[a-z0-9]+)*"
_AWS_REGION = r"[a-z]{2}(-[a-z]+)+-\d+"
_VERTEX_TIER = "X-Vertex-AI-LLM-Shared-Request-Type"
_GEMINI: dict[str, Any] = {
    "priced_as": "google",
    "refused_defaults": ("seed", "parallel_tool_calls"),
    "needs_tool_names": True,
    "call_defaults": {
        "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
    },
}

PRESETS: Mapping[str, Preset] = {
    "openai": _vendor(
        "OPENAI",
        "https://api.openai.com/v1",
        url_envs=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        account_headers={
            "OpenAI-Organization": "OPENAI_ORG_ID",
            "OpenAI-Project": "OPENAI_PROJECT_ID",
        },
        openai_api=True,
        url_often_overridden=True,
        tiers={"flex": replace(FLEX, ended_with_gpt=(6, 2)), "priority": PRIORITY, **BACKGROUND},
        json_mode=True,
        renamed={"max_tokens": "max_completion_tokens"},
    ),
    "anthropic": _vendor(
        "ANTHROPIC",
        "https://api.anthropic.com",
        key_envs=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        api="anthropic",
        anthropic_api=True,
        refused_defaults=("seed",),
    ),
    "azure": Preset(
        key_envs=("AZURE_OPENAI_API_KEY",),
        url_envs=("AZURE_OPENAI_ENDPOINT", "AZURE_BASE_URL"),
        hosts=(r"(openai|cognitiveservices|services\.ai)\.azure\.com",),
        login="azure",
        priced_as="azure",
        quota="per-model",
        base_path="/openai/v1",
        openai_api=True,
        json_mode=True,
        renamed={"max_tokens": "max_completion_tokens"},
        needs_cache_key=True,
        tiers={"flex": FLEX, "priority": PRIORITY},
    ),
    "gemini": _vendor(
        "GEMINI",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        tiers={"flex": FLEX, "priority": PRIORITY},
        **_GEMINI,
    ),
    "bedrock": Preset(
        key_envs=("AWS_BEARER_TOKEN_BEDROCK",),
        url_envs=("BEDROCK_BASE_URL",),
        hosts=(
            rf"bedrock-runtime(-fips)?\.{_AWS_REGION}\.(vpce\.)?amazonaws\.com",
            rf"bedrock-mantle\.{_AWS_REGION}\.api\.aws",
        ),
        priced_as="aws",
        api="converse",
        quota="per-model",
        login="aws",
        regional_url="https://bedrock-runtime.{}.amazonaws.com".format,
        region_envs=("AWS_REGION", "AWS_DEFAULT_REGION"),
        reserves_cap=True,
        tiers={
            "flex": replace(FLEX, fields={"serviceTier": {"type": "flex"}}),
            "priority": Tier({"serviceTier": {"type": "priority"}}),
        },
    ),
    "vertex": Preset(
        key_envs=("VERTEX_ACCESS_TOKEN",),
        url_envs=("VERTEX_BASE_URL",),
        hosts=(rf"({REGION}-)?aiplatform(\.(us|eu)\.rep)?\.googleapis\.com",),
        quota="per-model",
        login="google",
        regional_url=_vertex_url,
        region_envs=("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION", "VERTEXAI_LOCATION"),
        default_region="global",
        project_envs=("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID", "VERTEXAI_PROJECT"),
        anthropic_api=True,
        tiers={"flex": replace(FLEX, fields={}, headers={_VERTEX_TIER: "flex"})},
        **_GEMINI,
    ),
    "openrouter": _vendor(
        "OPENROUTER",
        "https://openrouter.ai/api/v1",
        quota="shared",
        states_cost=True,
        nests_effort=True,
        marks_claude_cache=True,
    ),
    "deepseek": _vendor(
        "DEEPSEEK",
        "https://api.deepseek.com",
        quota="shared",
        ignored_when_thinking=("temperature",),
        turn_defaults={"reasoning_content": ""},
    ),
    "together": _vendor(
        "TOGETHER",
        "https://api.together.xyz/v1",
        hosts=(r"api\.together\.(xyz|ai)",),
        unusable_limits=("requests", "tokens", "minute"),  # Some plans count by the second.
    ),
    "groq": _vendor("GROQ", "https://api.groq.com/openai/v1", unusable_limits=("requests",)),
    "mistral": _vendor(
        "MISTRAL",
        "https://api.mistral.ai/v1",
        json_mode=True,
        renamed={"seed": "random_seed"},
        short_call_ids=True,
    ),
    "vllm": _server(
        "VLLM",
        8000,
        concurrency=64,
        tool_flags="--enable-auto-tool-choice and --tool-call-parser",
        context_flag="--max-model-len",
        metrics=("vllm:num_requests_running", "vllm:num_requests_waiting"),
    ),
    "sglang": _server(
        "SGLANG",
        30000,
        concurrency=64,
        tool_flags="--tool-call-parser",
        context_flag="--context-length",
        metrics=("sglang:num_running_reqs", "sglang:num_queue_reqs"),
    ),
    "llamacpp": _server(
        "LLAMACPP",
        8080,
        concurrency=4,
        tool_flags="--jinja",
        context_flag="--ctx-size",
        metrics=("llamacpp:requests_processing", "llamacpp:requests_deferred"),
        port_hint=" (newer builds of llama.cpp listen on 9931: start it with --port 8080)",
    ),
    "ollama": _server(
        "OLLAMA",
        11434,
        concurrency=4,
        ignored=("tool_choice", "parallel_tool_calls"),
        parses_tools=True,
        context_flag="OLLAMA_CONTEXT_LENGTH",
    ),
    "mock": _server("MOCK", 8400, simulated=True),
}
PLAIN = Preset()
"""Any other OpenAI-compatible server has this preset."""


def preset_of(endpoint: Endpoint) -> Preset:
    return PRESETS.get(endpoint.preset, PLAIN)


def vendor_of(endpoint: Endpoint) -> Preset:
    """The preset of whoever answers: a vendor's URL may be reached through another preset."""
    return _owner_of(endpoint.urls[0]) or preset_of(endpoint)


@cache
def _owner_of(url: str) -> Preset | None:
    return next((preset for preset in PRESETS.values() if preset.owns(url)), None)


def url_remedy(endpoint: Endpoint) -> str:
    """What to try when nothing has ever answered at the endpoint."""
    hints = (preset.port_hint for preset in PRESETS.values() if endpoint.urls == (preset.url,))
    return f"check its base URL, and that the server runs{''.join(hints)}"
