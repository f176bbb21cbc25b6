import os
import tomllib

import pytest

from tausweep import UsageError
from tausweep.catalog.scaffold import write_domain
from tests.support import cli


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    made = cli("new", "Bike-shop", cwd=folder)
    assert made.returncode == 0 and "tausweep check ./Bike-shop" in made.stdout
    return folder / "Bike-shop"


def test_it_loads_as_a_plug_in_and_passes_check(shop, tmp_path):
    # What an installer would leave, without the network that a build needs.
    project = tomllib.loads((shop / "pyproject.toml").read_text())
    (package,) = project["tool"]["setuptools"]["packages"]
    ((name, target),) = project["project"]["entry-points"]["tausweep.domains"].items()
    (tmp_path / package).symlink_to(shop)
    (info := tmp_path / "shop-0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: shop\nVersion: 0.1\n")
    (info / "entry_points.txt").write_text(f"[tausweep.domains]\n{name} = {target}\n")
    checked = cli("check", "bike-shop", env={"PYTHONPATH": os.fspath(tmp_path)})
    assert checked.stdout.endswith("Checked 4 tasks of Bike-shop: no findings.\n")


def test_it_never_overwrites(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/domain.py").write_text("precious")
    with pytest.raises(UsageError, match="already exists"):
        write_domain(tmp_path / "mine")
    assert [file.read_text() for file in (tmp_path / "mine").iterdir()] == ["precious"]


@pytest.mark.parametrize("name", ["my shop", 'a"b', "1st", "shop-", "x.py", "..", "Hotel"])
def test_a_bad_name_is_refused(tmp_path, name):
    with pytest.raises(UsageError, match=r"cannot name a domain|already a domain called"):
        write_domain(tmp_path / name)
    assert not any(tmp_path.iterdir())
