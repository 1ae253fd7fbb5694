"""A write whose reply is lost must count once."""

import os
import uuid

import pytest

from nbpipeline.store import ledger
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
