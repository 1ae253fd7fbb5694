"""The manual's examples run, and its links, keys and commands exist."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import typer
import yaml
from pydantic import ValidationError

from nbpipeline.cli import app
from nbpipeline.config import Pipeline
from tests.pipelines import command

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "data/README.md"]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [code for kind, code in _BLOCK.findall(page.read_text()) if kind == language]


def commands(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["nbpipeline"]]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", _BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def clone(tmp_path, monkeypatch):
    for folder in ("data", "dags/pipelines"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NBPIPELINE_STORE", raising=False)
    return tmp_path


@every_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", _BLOCK.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


@every_page
def test_commands_have_the_options_that_are_shown(page):
    known = typer.main.get_command(app).commands
    for name, *words in (one for code in blocks(page, "sh") for one in commands(code)):
        options = {flag for one in known[name].params for flag in (*one.opts, *one.secondary_opts)}
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= options, name


@every_page
def test_keys_are_those_of_a_pipeline_file(page):
    """A snippet is a part of a file, so only the rules between its keys may be broken."""
    for code in blocks(page, "yaml"):
        keys = {"name": "x", "source": "x.csv", "target": "x"} | yaml.safe_load(code)
        try:
            Pipeline.model_validate(keys)
        except ValidationError as error:
            assert [one for one in error.errors() if one["loc"]] == [], code  # noqa: PT017


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "data/" in "".join(blocks(page, "python"))],
    ids=lambda page: page.name,
)
def test_python_runs_and_prints_the_tables_that_are_shown(page, clone, capsys):
    exec("\n".join(blocks(page, "python")), {})
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    assert set(rows) <= set(page.read_text().splitlines())


def test_the_tutorial_can_be_followed(clone):
    shutil.copy("data/churn.csv", "customers.csv")
    for kind, code in _BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
        if kind == "yaml":
            Path("churn.yaml").write_text(Path("churn.yaml").read_text() + code)
        # The tests of the launcher start Airflow.
        for words in (one for one in commands(code) if one[0] != "up"):
            output = command(*words)
            assert output.code == 0, output.text
    assert len(pd.read_csv("scores.csv")) == 5000
    assert "total_day" in Path("report.html").read_text()
    assert output.text.count("promote") >= 2


def test_the_recipe_shows_what_box_cox_changes(clone):
    for words in commands(blocks(ROOT / "docs/recipe.md", "sh")[0]):
        assert command(*words).code == 0
    assert "Box-Cox with power 0.22" in Path("recipe.html").read_text()
