"""Finding and opening files: here, on a web server and by SFTP. A failure is never "no rows"."""

import gzip
import os
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import fsspec
import numpy as np
import paramiko
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.http import HTTPFile

from nbpipeline.errors import ConfigError, DataError, PassingError
from nbpipeline.sources import files
from tests.pipelines import Project, day, payments
from tests.servers import SFTP_PASSWORD, SftpServer, web_server
from tests.services import free_port
from tests.sources.tables import EXPECTED, ROLES, arrow_table, rows_of, saved, text


@pytest.fixture
def web(tmp_path):
    with web_server(tmp_path) as server:
        yield server


@pytest.fixture
def sftp(tmp_path, tmp_path_factory, monkeypatch):
    # The client must not offer the keys of whoever runs the tests.
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with closing(SftpServer(tmp_path)) as server:
        server.url = f"sftp://me:{quote(SFTP_PASSWORD, safe='')}@127.0.0.1:{server.port}"
        trust(server, server.key)
        yield server


def trust(server, key):
    line = f"[127.0.0.1]:{server.port} {key.get_name()} {key.get_base64()}\n"
    saved(Path.home(), line, ".ssh/known_hosts")


@pytest.fixture(params=["local", "web", "sftp"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "local" else request.getfixturevalue(request.param).url


def test_files_globs_and_days_read_alike_everywhere(root, tmp_path):
    saved(tmp_path, text(), "csv/2024-03-01.csv")
    saved(tmp_path, gzip.compress(text().encode()), "a.csv.gz")
    pq.write_table(arrow_table(), tmp_path / "a.parquet")
    for path in ("csv/2024-03-01.csv", "csv/*.csv", "a.csv.gz", "a.parquet"):
        assert rows_of(f"{root}/{path}", **ROLES) == EXPECTED
    assert list(map(str, files.days_of(f"{root}/csv/{{day}}.csv"))) == ["2024-03-01"]
    assert files.find(f"{root}/csv/2024-03-02.csv") == files.find(f"{root}/none/*.csv") == []
    [file] = files.find(f"{root}/csv/*.csv")
    assert file.name == f"{files.shown(root)}/csv/2024-03-01.csv"


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.csv.write_csv])
def test_a_file_of_many_blocks_is_read_whole(root, tmp_path, write):
    values = np.random.default_rng(0).random(200_000)
    write(pa.table({"x": values, "y": values > 0.5}), tmp_path / "large")
    assert rows_of(f"{root}/large", features={"x": "number"})["x"] == values.tolist()


@pytest.mark.services
def test_a_signed_url_is_read_in_ranges(s3_url):
    values, s3 = np.random.default_rng(0).random(400_000), fsspec.filesystem("s3")
    with s3.open(f"{s3_url}/signed.parquet", "wb") as file:
        pq.write_table(pa.table({"x": values, "y": values > 0.5}), file)
    url = s3.url(f"{s3_url}/signed.parquet")
    assert rows_of(url, features={"x": "number"})["x"] == values.tolist()
    with files.find(url)[0].open() as stream:
        assert isinstance(stream, HTTPFile)


def test_a_web_server_need_not_tell_the_size(web, tmp_path):
    web.omitted_headers = ["Content-Length", "Last-Modified"]
    pq.write_table(arrow_table(), tmp_path / "a.parquet")
    assert rows_of(f"{web.url}/a.parquet", **ROLES) == EXPECTED
    assert files.find(f"{web.url}/a.parquet")[0].stamp == ""


def test_the_stamp_changes_with_the_file_and_not_otherwise(root, tmp_path):
    def stamp():
        return files.find(f"{root}/a.csv")[0].stamp

    file = saved(tmp_path, "x\n1\n", "a.csv")
    os.utime(file, (0, 1000))
    before = stamp()
    assert before == stamp() != ""
    saved(tmp_path, "x\n2\n", "a.csv")
    assert stamp() != before


def test_the_stamp_follows_a_link_and_sees_a_copy_that_kept_its_time(tmp_path):
    stamps = set()
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "a.csv").symlink_to(tmp_path / "a.csv")
    for value in "12":
        time.sleep(0.02)
        os.utime(saved(tmp_path, f"x\n{value}\n", "a.csv"), (0, 1000))
        stamps.add(files.find(f"{tmp_path}/links")[0].stamp)
    assert len(stamps) == 2


@pytest.mark.parametrize("path", ["days/a.csv", "*/*.csv"])
@pytest.mark.parametrize(
    ("failure", "error", "words"),
    [
        (503, PassingError, "answered 503"),
        (429, PassingError, "answered 429"),
        ("drop", PassingError, "cannot be reached"),
        (401, ConfigError, "answered 401"),
        (403, ConfigError, "answered 403"),
    ],
)
def test_a_failing_web_server_is_named(web, tmp_path, path, failure, error, words):
    saved(tmp_path, text(), "days/a.csv")
    web.failures = dict.fromkeys(["/days/a.csv", "/days", "/days/"], failure)
    location = f"{web.url.replace('//', '//me:hunter2@')}/{path}"
    with pytest.raises(error, match=words) as refusal:
        files.find(location if "*" in path else f"{location}?token=hunter2")
    assert "hunter2" not in str(refusal.value)


def test_a_web_server_that_is_down_is_worth_a_retry():
    for path in ("a.csv", "*.csv"):
        with pytest.raises(PassingError, match="cannot be reached"):
            files.find(f"http://127.0.0.1:{free_port()}/{path}")


def test_a_run_does_not_train_without_the_days_that_the_server_refused(web, tmp_path):
    for when, rows in payments(days=4).groupby("paid_on"):
        rows.to_csv(tmp_path / f"{when}.csv", index=False)
    project = Project(tmp_path / "project", source=f"{web.url}/{{day}}.csv")
    web.failures = {f"/{day(2)}.csv": 503}
    refused = project.command("run", "--day", day(4))
    assert refused.code != 0
    assert "503" in refused.text
    web.failures = {}
    assert project.command("run", "--day", day(4)).code == 0


def test_a_damaged_remote_file_is_not_worth_a_retry(root, tmp_path):
    saved(tmp_path, text(), "a.csv.gz")
    with pytest.raises(DataError, match="damaged"):
        rows_of(f"{root}/a.csv.gz")


def test_sftp_reconnects_and_names_its_failures(sftp, tmp_path):
    saved(tmp_path, text(), "days/a.csv")
    assert rows_of(f"{sftp.url}/days/", **ROLES) == EXPECTED
    sftp.hang_up()
    with suppress(PassingError):
        files.find(f"{sftp.url}/days")
    assert rows_of(f"{sftp.url}/days/?.csv", **ROLES) == EXPECTED

    saved(tmp_path, text(), "days/locked/b.csv")
    with pytest.raises(ConfigError, match=r"folder /days/locked of sftp://.* cannot be read"):
        files.find(f"{sftp.url}/days")
    with pytest.raises(ConfigError, match="Authentication failed") as refusal:
        files.find(f"sftp://me:hunter2@127.0.0.1:{sftp.port}/days")
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(PassingError, match="cannot be reached"):
        files.find(f"sftp://me:hunter2@127.0.0.1:{free_port()}/days")


def test_sftp_refuses_a_server_whose_key_has_changed(sftp):
    trust(sftp, paramiko.ECDSAKey.generate())
    with pytest.raises(ConfigError, match="does not match"):
        files.find(f"{sftp.url}/a.csv")


def test_sftp_refuses_an_unknown_server_and_gives_the_line_that_admits_it(sftp, tmp_path):
    saved(tmp_path, text(), "a.csv")
    (known_hosts := Path.home() / ".ssh/known_hosts").unlink()
    with pytest.raises(ConfigError, match=r"not in ~/\.ssh/known_hosts") as refusal:
        files.find(f"{sftp.url}/a.csv")
    assert sftp.key.fingerprint in str(refusal.value)
    assert not any(session.get_username() for session in sftp.sessions)
    known_hosts.write_text(str(refusal.value).split("the line '")[1].split("'")[0])
    assert rows_of(f"{sftp.url}/a.csv", **ROLES) == EXPECTED


def test_a_folder_that_cannot_be_listed_stops_only_the_searches_that_need_it(tmp_path, monkeypatch):
    for folder in ("2024-03-01", "private", ".snapshots"):
        saved(tmp_path, text(), f"{folder}/a.csv")
    scandir = os.scandir

    # Permissions do not bind root, whom the tests may run as.
    def refusing(path):
        if str(path).endswith(("private", ".snapshots")):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert len(files.days_of(f"{tmp_path}/{{day}}/a.csv")) == 1
    for path in ("", "*/a.csv", "**/a.csv", "private"):
        with pytest.raises(ConfigError, match=r"private of .* Permission denied"):
            files.find(f"{tmp_path}/{path}")
