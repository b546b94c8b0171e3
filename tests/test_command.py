"""The `spectralflow` command, which runs every study and figure, and the code in the docs."""

import pkgutil
import re
import runpy
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import pytest
from click.testing import CliRunner

import spectralflow as sf
from spectralflow.network.steppers import STEPPERS
from spectralflow.schemes import SCHEMES
from spectralflow_validation import figures, studies
from spectralflow_validation.cli import main
from spectralflow_validation.studies import reference_values

ROOT = Path(__file__).parent.parent


def names(package):
    return [module.name for module in pkgutil.iter_modules(package.__path__)]


def run(*arguments):
    return CliRunner().invoke(main, [str(part) for part in arguments], catch_exceptions=False)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("validate", name) for name in names(studies)),
        *(("reproduce", name) for name in names(figures)),
    ],
)
def test_study_passes_or_figure_is_drawn(tmp_path, command, name):
    result = run(command, name, "--out", tmp_path / "new", *["--small"] * (command == "validate"))
    assert result.exit_code == 0, result.output
    assert plt.imread(tmp_path / "new" / f"{name}.png").std() > 0.05


def test_a_miss_fails_the_command(monkeypatch):
    monkeypatch.setattr(reference_values, "WIDE", [1.000001 * x for x in reference_values.WIDE])
    result = run("validate", "reference_values")
    assert result.exit_code == 1
    assert result.output.count("MISS") == 1


def test_listing_and_unknown_names():
    assert "fig3" in run("reproduce", "--list").output
    assert "ott_antonsen" in run("validate", "--list").output
    result = run("reproduce", "fig9")
    assert result.exit_code == 2
    assert "fig3" in result.output


PAGES = {
    path.name: "\n".join(blocks)
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.S))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_code_in_the_docs_runs(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(SCHEMES), mock.patch.dict(STEPPERS):  # one page adds steppers
        exec(PAGES[page], {})
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed


def test_the_api_page_lists_each_public_name_once():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    lists = re.findall(r"::: spectralflow\n +options:\n +members: \[(.*?)\]", page, re.S)
    listed = re.findall(r"\w+", " ".join(lists)) + re.findall(r"## `sf\.(\w+)`", page)
    assert sorted(listed) == sorted(sf.__all__)


@pytest.mark.parametrize(("page", "package"), [("validation", studies), ("paper", figures)])
def test_the_docs_list_each_study_and_figure(page, package):
    first_column = re.findall(r"^\| `(\w+)`", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.M)
    assert sorted(first_column) == sorted(names(package))


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_answers_with_a_picture(script, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert not re.search("nan|Undecided|did not come", printed)
    assert plt.imread(f"{script.stem}.png").std() > 0.05
