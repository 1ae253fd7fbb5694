"""Real PostgreSQL, MySQL, Redis and S3 servers for the tests, each on a loopback port."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

# Outside the checkout, because PostgreSQL refuses to run as root and `nobody` must read it.
PROGRAMS = Path(tempfile.gettempdir()) / "nbpipeline-test-programs"
PACKAGES = {
    "initdb": "postgresql",
    "postgres": "postgresql",
    "minio": "minio-server",
    "mysqld": "mysql-server",
}
S3_KEY, S3_SECRET = "testing", "testing-secret"


def program(name):
    """The path of a program, installed from conda-forge on first use."""
    package = PACKAGES.get(name, name)
    path = PROGRAMS / package / "bin" / name
    if not path.exists():
        assert shutil.which("micromamba"), f"The tests need micromamba to install {package}."
        create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
        subprocess.run([*create, "-p", PROGRAMS / package, package], check=True)
    return str(path)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _server(command, ready, stop=signal.SIGINT, **options):
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        try:
            deadline = time.monotonic() + 90
            while not ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read()}")
                time.sleep(0.1)
            yield
        finally:
            process.send_signal(stop)
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()


def _succeeds(attempt, errors=OSError):
    def ready():
        try:
            attempt().close()
        except errors:
            return False
        return True

    return ready


@contextmanager
def postgres():
    """The server offers TLS. Its authority's certificate is ca.crt in its data directory."""
    import psycopg

    port, user = free_port(), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder}
        initdb = [program("initdb"), "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-sync", "db"]
        subprocess.run(initdb, check=True, capture_output=True, **options)
        _write_certificates(Path(folder, "db"), user)
        command = [program("postgres"), "-D", "db", "-l", "-h", "127.0.0.1", "-p", str(port)]
        address = f"tester@127.0.0.1:{port}/postgres"
        ready = _succeeds(lambda: psycopg.connect(f"postgresql://{address}"), psycopg.Error)
        with _server([*command, "-k", "", "-F"], ready, **options):
            yield f"postgresql+psycopg://{address}"


def _write_certificates(folder, user):
    import trustme

    authority = trustme.CA()
    server = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    server.cert_chain_pems[0].write_to_path(folder / "server.crt")
    server.private_key_pem.write_to_path(folder / "server.key")
    (folder / "server.key").chmod(0o600)
    if user:
        shutil.chown(folder / "server.key", user)


@contextmanager
def mysql():
    import pymysql

    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [program("mysqld"), "--no-defaults", f"--datadir={folder}/db", "--user=root"]
        subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
        command += ["--bind-address=127.0.0.1", f"--port={port}", "--mysqlx=OFF", "--socket="]
        login = {"host": "127.0.0.1", "port": port, "user": "root"}
        ready = _succeeds(lambda: pymysql.connect(**login), pymysql.Error)
        with _server(command, ready, stop=signal.SIGKILL):
            yield f"mysql+pymysql://root@127.0.0.1:{port}/mysql"


@contextmanager
def redis():
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with _server(command, _succeeds(lambda: socket.create_connection(("127.0.0.1", port)))):
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def s3():
    """Yields the environment that points S3 clients at the server."""
    address = f"127.0.0.1:{free_port()}"
    settings = {
        "MINIO_ROOT_USER": S3_KEY,
        "MINIO_ROOT_PASSWORD": S3_SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    ready = _succeeds(lambda: urllib.request.urlopen(f"http://{address}/minio/health/cluster"))
    with tempfile.TemporaryDirectory() as folder:
        command = [program("minio"), "server", "--address", address, "-S", f"{folder}/certs"]
        with _server([*command, f"{folder}/data"], ready, env=os.environ | settings):
            yield {
                "AWS_ENDPOINT_URL": f"http://{address}",
                "AWS_ACCESS_KEY_ID": S3_KEY,
                "AWS_SECRET_ACCESS_KEY": S3_SECRET,
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            }


if __name__ == "__main__":
    # Installing ahead keeps two test processes from installing into one folder at once.
    for name in ("postgres", "mysqld", "redis-server", "minio", "docker-compose"):
        program(name)
