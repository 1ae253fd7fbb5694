"""The Python examples on the estimators' pages run as printed."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)

    def run(name):
        page, names = (ROOT / "docs" / name).read_text(encoding="utf-8"), {}
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
        return page, names

    return run


def test_the_transforms_page(run_page):
    page, names = run_page("transforms.md")
    assert names["choice"].reason in page
    assert f"lambdas_  # {names['boxcox'].lambdas_[0]:.2f}," in page


def test_the_estimators_page(run_page):
    _, names = run_page("estimators.md")
    assert names["model"].class_count_.tolist() == [2850, 483]
    exact = names["CategoricalNB"](alpha=0).fit(names["plans"], names["y"])
    assert exact.predict_proba(names["both"])[0, 1] == pytest.approx(0.29225410, abs=1e-8)
