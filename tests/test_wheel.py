"""The wheel, built from a copy of the tree and installed where the checkout is out of reach."""

import os
import shutil
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from handful import __version__
from support import HELPERS, ROOT, handful_here, run, tiny, write_config

pytestmark = pytest.mark.slow

PACKAGES = [
    "solution/handful",
    "ingestion/handful_data",
    "ingestion/handful_ingestion",
    "scoring/handful_scoring",
]
NOT_SOURCE = shutil.ignore_patterns("__pycache__", "*.egg-info", ".*")


def output_of(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = run(command, env=environment, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def contents_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for name in ("solution", "ingestion", "scoring"):
        shutil.copytree(ROOT / name, folder / name, ignore=NOT_SOURCE)
    return folder


@pytest.fixture(scope="module")
def wheel(tree):
    offline = "--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"
    output_of(sys.executable, "-m", "pip", "wheel", *offline, "--wheel-dir", tree / "dist", tree)
    (path,) = (tree / "dist").iterdir()
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """A new environment with the wheel, which borrows only libraries from this one."""
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=True)
    pip = sys.executable, "-m", "pip", "--python", home / "bin" / "python"
    output_of(*pip, "install", "--no-deps", "--no-index", wheel)
    # A folder that is added so has its own .pth files ignored, an editable install's among them.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return home


def test_the_wheel_holds_every_file_of_our_packages_and_no_other_module(tree, wheel):
    packed = contents_of(wheel).keys()
    for package in (tree / name for name in PACKAGES):
        files = (path for path in package.rglob("*") if path.is_file())
        assert {path.relative_to(package.parent).as_posix() for path in files} - packed == set()
    tops = {name.split("/")[0] for name in packed if ".dist-info/" not in name}
    assert tops == {Path(name).name for name in PACKAGES}


def test_the_installed_command_fits_and_predicts_with_no_checkout(installed, dataset, tmp_path):
    code = "import handful, sys; print(handful.__file__, 'editable' in repr(sys.meta_path))"
    origin, hooked = output_of(installed / "bin" / "python", "-c", code, cwd=tmp_path).rsplit(
        " ", 1
    )
    assert (Path(origin).is_relative_to(installed), hooked) == (True, "False\n")

    def command(*arguments):
        return output_of(installed / "bin" / "handful", *arguments, cwd=tmp_path)

    assert command("--version").strip() == __version__
    config = write_config(tmp_path, [tiny("one")], max_steps=2)
    learner = Path(shutil.copy(HELPERS / "tiny_learners.py", tmp_path))
    assert "one wins" in command("fit", dataset, "--config", config, "--out", "model")
    (tmp_path / "new").mkdir()
    for name in ("class0", "class1", "class2"):
        shutil.copytree(dataset / name, tmp_path / "support" / name)
        (tmp_path / "support" / name / "0.png").rename(tmp_path / "new" / f"{name}.png")
    learner.unlink()  # The model has a copy.
    using = "--model", "model", "--support", "support", "--allow", "tiny_learners:Tiny"
    rows = [line.split(",") for line in command("predict", *using, "new").splitlines()[1:]]
    assert [row[:2] for row in rows] == [[f"new/class{n}.png", f"class{n}"] for n in range(3)]


@pytest.mark.parametrize("part", ["submission", "scoring"])
def test_the_installed_command_bundles_what_a_clone_does(installed, tmp_path, part):
    command = "bundle", part, "--no-weights", "--out"
    output_of(installed / "bin" / "handful", *command, "wheel.zip", cwd=tmp_path)
    assert handful_here(*command, tmp_path / "clone.zip").returncode == 0
    assert contents_of(tmp_path / "wheel.zip") == contents_of(tmp_path / "clone.zip")
