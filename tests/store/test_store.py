import uuid
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from nbpipeline.checks.results import Account
from nbpipeline.errors import DamagedFileError, StoreError
from nbpipeline.store import Store, ledger
from nbpipeline.store.records import LedgerEntry
from tests.pipelines import NOW, Project, day


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.services)])
def url(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "store")
    return f"{request.getfixturevalue('s3_url')}/{uuid.uuid4().hex}"


def count_in_the_ledger(url):
    def next_entry(head):
        number = str(int(head.version) + 1 if head else 1)
        fields = {"version": number, "live": number, "hold": False, "by": "test", "reason": ""}
        return LedgerEntry(action="promote", day=day(1), at=NOW, **fields)

    store = Store(url)
    for _ in range(15):
        ledger.append(store, next_entry)


def test_concurrent_writers_lose_no_ledger_entry(url):
    with ProcessPoolExecutor(3, mp_context=get_context("spawn")) as pool:
        list(pool.map(count_in_the_ledger, [url] * 3))
    assert [int(entry.version) for entry in ledger.entries(Store(url))] == list(range(1, 46))


def test_the_first_record_created_stays(url):
    store = Store(url)
    assert store.create("a.json", Account(read=1))
    assert not store.create("a.json", Account(read=2))
    assert store.read("a.json", Account).read == 1


def test_a_changed_byte_is_noticed_and_named(url):
    store = Store(url)
    store.write("a.json", Account(read=1))
    store.files.replace("a.json", store.files.read("a.json").replace(b'"read":1', b'"read":2'))
    with pytest.raises(DamagedFileError, match=r"a\.json is damaged"):
        store.read("a.json", Account)
    path = store.put(day(1), b"rows")
    store.files.replace(path, b"rowz")
    with pytest.raises(DamagedFileError, match=path):
        store.get(path)


@pytest.mark.services
def test_a_store_on_s3_gives_the_scores_of_a_folder(tmp_path, s3_url):
    local = Project(tmp_path / "local", retention="0d")
    remote = Project(tmp_path / "remote", retention="0d", store=f"{s3_url}/{uuid.uuid4().hex}")
    for project in (local, remote):
        project.backfill([3, 4])
        project.run(5)
        assert "Removed" in project.command("prune").text
        project.run(6)
    assert remote.scores(6).equals(local.scores(6))
    assert remote.command("explain", "--id", "p002500").code == 0


def test_a_newer_format_is_refused_untouched(tmp_path):
    project = Project.snapshot(tmp_path)
    project.root.mkdir(parents=True)
    (project.root / "format.json").write_text('{"format": 3}')
    before = project.files()
    with pytest.raises(StoreError, match=r"format 3.*Upgrade"):
        project.run(1)
    assert project.files() == before


@pytest.mark.parametrize(
    "arguments",
    [
        ("promote", "../../outside"),
        ("backfill", "--from", "2026-03-01", "--to", "2026-03-01", "--model", "../../outside"),
        ("run", "--day", "../../outside"),
    ],
)
def test_versions_and_days_cannot_name_a_path(tmp_path, arguments):
    project = Project.snapshot(tmp_path)
    output = project.command(*arguments)
    assert output.code
    assert "'../../outside'" in output.text
    assert not (tmp_path / "store").exists()
