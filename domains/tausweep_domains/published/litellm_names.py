"""Model names as both upstream harnesses spell them, which is LiteLLM's way."""

import re

_PRESETS = {
    "together_ai": "together",
    "hosted_vllm": "vllm",
    "ollama_chat": "ollama",
}
_SPELLINGS = {"together": "together_ai", "vllm": "hosted_vllm", "ollama": "ollama_chat"}
_VENDORS = {
    r"(ft:)?(gpt-|chatgpt-|o\d)": "openai",
    "claude-": "anthropic",
    "gemini-": "gemini",
}


def preset(provider: str) -> str:
    return _PRESETS.get(provider, provider)


def from_litellm(model: str) -> str:
    """`provider/name`, where the provider is given or beyond doubt."""
    provider, slash, name = model.partition("/")
    if slash:
        return f"{preset(provider)}/{name}"
    vendor = next((vendor for start, vendor in _VENDORS.items() if re.match(start, model)), None)
    return f"{vendor}/{model}" if vendor else model


def to_litellm(model: str) -> str:
    provider, slash, name = model.partition("/")
    return f"{_SPELLINGS.get(provider, provider)}/{name}" if slash else model
