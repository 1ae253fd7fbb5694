"""A name that a reader searches for leads to one place."""

import ast
from collections import defaultdict
from pathlib import Path

import nbpipeline


def test_no_class_name_is_used_twice():
    files = defaultdict(list)
    for file in Path(nbpipeline.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(str(file))
    assert files
    assert {name: found for name, found in files.items() if len(found) > 1} == {}
