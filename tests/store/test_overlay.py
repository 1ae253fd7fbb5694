import pytest

from nbpipeline.store.backends import Folder
from nbpipeline.store.overlay import Overlay


def test_an_overlay_shows_its_own_changes_and_leaves_its_base_alone(tmp_path):
    base = Folder(tmp_path / "base")
    for path in ("a/1", "a/2", "b/1"):
        base.replace(path, b"old")
    view = Overlay(base, tmp_path / "own")
    assert not view.create("a/1", b"new")
    assert view.create("a/3", b"new")
    view.replace("a/2", b"new")
    view.remove("b")
    assert view.read_many(["a/1", "a/2", "a/3", "a/4"]) == [b"old", b"new", b"new", None]
    assert (view.names("a"), view.names("b")) == (["1", "2", "3"], [])
    with pytest.raises(FileNotFoundError):
        view.read("b/1")
    assert view.create("b/1", b"new")
    assert base.read_many(["a/2", "a/3", "b/1"]) == [b"old", None, b"old"]
