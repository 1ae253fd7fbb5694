"""The examples on the model's pages run, and give the figures printed beside them."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from nbpipeline.config.pipeline import Pipeline

ROOT = Path(__file__).parents[2]
pages = pytest.mark.parametrize("page", ["model.md", "methods.md", "reasons.md"])


def examples(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pages
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    names, checked = {}, 0
    for example in examples(page, "python"):
        exec(example, names)
        for code, printed in re.findall(r"^(\S.*)  # ([\d'(\[].*)$", example, re.MULTILINE):
            found, expected = eval(code, names), eval(printed)
            assert np.array_equal(round(found, 4) if isinstance(found, float) else found, expected)
            checked += 1
    assert checked


@pages
def test_pipeline_file_examples(page):
    least = {"name": "churn", "source": {"path": "churn.csv"}, "target": "churn"}
    pipelines = [Pipeline(**least, **yaml.safe_load(keys)) for keys in examples(page, "yaml")]
    assert pipelines
    assert Pipeline(**least) not in pipelines
