"""Banking's data source, as an optional part of the edition's."""

from hashlib import sha256

from typer.testing import CliRunner

from tausweep import DataSource
from tausweep.catalog import data
from tausweep.cli.domains.data import commands
from tausweep_domains.tau3.banking.source import PINS
from tests.support import reference_json


def test_the_pins_are_the_published_ones():
    published = reference_json("tau3/banking/pins.json.gz")
    assert {path: each["sha256"] for path, each in published.items()} == PINS


def test_a_part_comes_only_when_it_is_wanted_and_brings_its_edition(tmp_path, monkeypatch):
    def source(name, **more):
        pins = {f"data/{name}": sha256(name.encode()).hexdigest()}
        return DataSource(name, "o/r", "c", pins, lambda files: {"file": b"made"}, **more)

    def present_after(*arguments):
        monkeypatch.setenv("TAUSWEEP_DATA", str(tmp_path / str(len(list(tmp_path.iterdir())))))
        assert CliRunner().invoke(commands, list(arguments)).exit_code == 0
        return [name for name in sources if data.is_present(sources[name])]

    whole = source("x")
    sources = {"x": whole, "x-part": source("x-part", within=whole)}
    monkeypatch.setattr(data, "editions", lambda: list(sources))
    monkeypatch.setattr(data, "load_source", sources.get)
    monkeypatch.setattr(data, "_download", lambda source, path: b"")
    clone = tmp_path / "clone"
    (clone / "data").mkdir(parents=True)
    (clone / "data/x").write_text("x")

    assert present_after("fetch") == ["x"]
    assert present_after("fetch", "x-part") == ["x", "x-part"]
    assert data.folder_of(sources["x-part"]) == data.folder_of(whole) / "part"
    assert present_after("import", str(clone)) == ["x"]
    (clone / "data/x-part").write_text("x-part")
    assert present_after("import", str(clone)) == ["x", "x-part"]
    assert present_after("import", str(clone), "--no-parts") == ["x"]
