"""Models and providers as both upstream harnesses name them, which is LiteLLM's way."""

import os
import re
from contextlib import suppress

from tausweep import UsageError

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
PROVIDERS = (
    *("openai", "anthropic", "azure", "gemini", "openrouter", "deepseek", "together_ai", "groq"),
    *("mistral", "hosted_vllm", "vllm", "ollama", "ollama_chat", "sglang", "llamacpp", "mock"),
)
_OTHER_KEYS = {"together_ai": ("TOGETHERAI_API_KEY",)}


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
    provider = re.sub(r"-(agent|user)$", "", provider)  # `tausweep tau2` names endpoints so
    return f"{_SPELLINGS.get(provider, provider)}/{name}" if slash else model


def load_env() -> None:
    from dotenv import load_dotenv

    with suppress(OSError, ValueError):  # `tausweep.run` says what is wrong with it
        load_dotenv(".env", encoding="utf-8-sig")


def endpoint(provider: str, url: str | None = None) -> dict[str, str]:
    """The address and key that LiteLLM's own variables give this provider."""
    prefix = provider.upper().removesuffix("_CHAT")
    keys = (f"{prefix}_API_KEY", *_OTHER_KEYS.get(provider, ()))
    url = url or os.environ.get(f"{prefix}_API_BASE", "").strip()
    if provider == "openai":
        return {}  # its preset reads the same variables, in the same order
    if not url and provider not in PROVIDERS:
        raise UsageError(
            f"The provider {provider!r} is not one of {', '.join(PROVIDERS)}: if it has an "
            f"OpenAI-compatible API, set {prefix}_API_BASE and {prefix}_API_KEY."
        )
    key = next((name for name in keys if os.environ.get(name, "").strip()), None)
    return {name: value for name, value in (("base_url", url), ("key_env", key)) if value}
