import os
import subprocess
import sys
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


def test_the_new_domain_passes_its_own_tests_and_so_check(shop):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    tested = subprocess.run(command, cwd=shop, capture_output=True, text=True, check=False)
    assert tested.returncode == 0 and "2 passed" in tested.stdout, tested.stdout


def test_its_entry_point_loads_it_as_a_plug_in(shop, tmp_path):
    project = tomllib.loads((shop / "pyproject.toml").read_text())
    [(name, target)] = project["project"]["entry-points"]["tausweep.domains"].items()
    [package] = project["tool"]["setuptools"]["packages"]
    # What an installer would leave, without the network that a build needs.
    (tmp_path / package).symlink_to(shop)
    (info := tmp_path / "shop-0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: shop\nVersion: 0.1\n")
    (info / "entry_points.txt").write_text(f"[tausweep.domains]\n{name} = {target}\n")
    checked = cli("check", "bike-shop", env={"PYTHONPATH": os.fspath(tmp_path)})
    assert checked.stdout == "Checked 12 tasks of Bike-shop: no findings.\n"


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
