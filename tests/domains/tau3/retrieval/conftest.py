import pytest

from tests.domains.tau3.retrieval.stand_ins import stand_ins
from tests.support import reference


@pytest.fixture(autouse=True)
def _data_and_an_empty_cache(tmp_path, monkeypatch):
    reference("tau3/banking")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def server(monkeypatch):
    with stand_ins() as served:
        for provider in ("OPENAI", "OPENROUTER"):
            monkeypatch.setenv(f"{provider}_BASE_URL", served.url)
            monkeypatch.setenv(f"{provider}_API_KEY", "sk-stand-in-0123456789abcdef")
        yield served
