"""The project as a whole: its layers, its public names, and the code in its manual."""

import re
import subprocess
import sys
import sysconfig
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import fleetnet

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run(*command, folder):
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def test_each_package_imports_only_from_those_below():
    linter = Path(sysconfig.get_path("scripts"), "lint-imports")
    assert "0 broken" in run(linter, "--no-cache", folder=ROOT)


def test_no_modules_import_each_other_even_within_a_function():
    graph = grimp.build_graph("fleetnet", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()  # it raises CycleError, which names the circle
    assert len(imports) > 100


def test_every_public_name_exists_and_is_documented():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    for name in fleetnet.__all__:
        assert getattr(fleetnet, name) is not None
        assert re.search(rf"`(fn\.)?{name}\b", reference), name


def test_ci_runs_the_readme_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", PAGES[0].read_text("utf-8"), re.MULTILINE)
    script = (ROOT / ".ci/run").read_text()
    assert command in script and script.count("-m venv") == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("page", [*filter(snippets, PAGES)], ids=lambda page: page.name)
def test_snippets_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(snippets(page)), "utf-8")
    run(sys.executable, "page.py", folder=tmp_path)


@pytest.mark.parametrize(
    ("script", "small", "printed"),
    [
        ("classic_study.py", "--rows=500 --epochs=1", "Depths"),
        ("overtraining.py", "--epochs=2", "Augmentation"),
        ("published/run.py", "--small", "pruned"),
    ],
)
def test_examples_run_at_a_small_size(script, small, printed, tmp_path):
    script = ROOT / "examples" / script
    assert printed in run(sys.executable, script, *small.split(), folder=tmp_path)
