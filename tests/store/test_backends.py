"""A bucket: a write whose reply is lost counts once, and bundles change nothing that is read."""

import os
import re
import uuid

import pytest

from nbpipeline.store import backends, bundles, history, ledger
from nbpipeline.store.backends import backend_at
from tests.pipelines import Project, day
from tests.servers import lossy_proxy

pytestmark = pytest.mark.services


@pytest.fixture
def proxy(s3_url, monkeypatch):
    import s3fs

    with lossy_proxy(os.environ["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        s3fs.S3FileSystem.clear_instance_cache()
        yield proxy
    s3fs.S3FileSystem.clear_instance_cache()


def lose_one_conditional_put(proxy):
    proxy.lost = 0
    proxy.loses = lambda request: "If-None-Match" in request.headers and not proxy.lost


def test_only_the_writer_that_came_first_wins(proxy, s3_url):
    bucket = backend_at(f"{s3_url}/{uuid.uuid4().hex}")
    for data, wins in ((b"first", True), (b"second", False), (b"first", False)):
        lose_one_conditional_put(proxy)
        assert bucket.create("entry", data) is wins
        assert proxy.lost == 1
    assert bucket.read("entry") == b"first"


def test_a_rollback_whose_reply_is_lost_goes_back_one_model(proxy, s3_url, tmp_path):
    project = Project(tmp_path, store=f"{s3_url}/{uuid.uuid4().hex}")
    live = []
    for number in (5, 6, 7):
        assert project.command("run", "--day", day(number)).code == 0
        live.append(ledger.live(project.store))
    assert len(set(live)) == 3
    lose_one_conditional_put(proxy)
    assert project.command("rollback").code == 0
    assert (proxy.lost, ledger.live(project.store)) == (1, live[1])


def bucket_of_records(s3_url, count=20):
    bucket = backend_at(f"{s3_url}/{uuid.uuid4().hex}")
    records = {f"folder/{number:02}.json": b"record %d" % number for number in range(count)}
    for path, data in records.items():
        bucket.replace(path, data)
    bucket.bundle("folder")
    return bucket, records


def fetched_files(proxy):
    """From now on, the names of the files that a process with empty caches asks for."""
    backends._fetched.cache_clear()
    backends._fetched_bundle.cache_clear()
    names = []
    proxy.loses = lambda request: names.extend(re.findall(r"[^/]+\.(?:json|zip)$", request.path))
    return names


def test_a_bundle_saves_requests_and_never_hides_a_change(proxy, s3_url):
    bucket, records = bucket_of_records(s3_url)
    for path in ("folder/03.json", "folder/99.json"):
        records[path] = b"new"
        bucket.replace(path, b"new")
    bucket.remove("folder/05.json")
    records["folder/05.json"] = None

    fetched = fetched_files(proxy)
    assert bucket.read_many(list(records)) == list(records.values())
    assert sorted(name for name in fetched if name != "bundle.zip") == ["03.json", "99.json"]
    assert "bundle.zip" not in bucket.names("folder")


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: bytes(99) + data[99:]])
def test_a_damaged_bundle_is_passed_over(s3_url, damage):
    bucket, records = bucket_of_records(s3_url)
    bucket.replace("folder/bundle.zip", damage(bucket.read("folder/bundle.zip")))
    assert bucket.read_many(list(records)) == list(records.values())


def test_a_backfill_and_a_night_leave_the_history_in_bundles(proxy, s3_url, tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "FEWEST_RECORDS", 2)
    project = Project(tmp_path, store=f"{s3_url}/{uuid.uuid4().hex}")
    for command, days in (
        (("backfill", "--from", day(3), "--to", day(4)), 2),
        (("run", "--day", day(5)), 3),
    ):
        assert project.command(*command).code == 0
        store, fetched = project.store, fetched_files(proxy)
        assert len(history.publications(store)) == len(history.attempts(store)) == days
        assert set(fetched) == {"bundle.zip"}
