"""Servers that run in the tests' own process, on loopback, and that fail when told to."""

import http.client
import json
import os
import socket
import threading
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import paramiko

SFTP_PASSWORD = "hun@ter/2"


@contextmanager
def _serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Files(SimpleHTTPRequestHandler):
    def send_head(self):
        failure = self.server.failures.get(self.path.partition("?")[0])
        if failure is None:
            return super().send_head()
        if failure != "drop":
            self.send_error(failure)
        return None

    def send_header(self, keyword, value):
        if keyword not in self.server.omitted_headers:
            super().send_header(keyword, value)

    def log_message(self, *arguments):
        pass


@contextmanager
def web_server(folder):
    """Sends whole files only. `failures` maps a path to a status, or to "drop" for no reply."""
    with _serving(partial(_Files, directory=folder)) as server:
        server.failures, server.omitted_headers = {}, ()
        yield server


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((self.path, json.loads(body)))
        self.send_response(500 if self.path == "/broken" else 200)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *arguments):
        pass


@contextmanager
def webhook_server():
    """Keeps the path and the JSON of each POST in `posts`. The path /broken answers 500."""
    with _serving(_Webhook) as server:
        server.posts = []
        yield server


class _Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            content = reply.read()
        if self.server.loses(self):
            self.server.lost += 1
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding"):
                self.send_header(name, value)
        length = reply.getheader("Content-Length", 0) if self.command == "HEAD" else len(content)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(content)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = forward  # noqa: N815


@contextmanager
def lossy_proxy(upstream_url):
    """Forwards every request, but drops the reply to those for which `loses(request)` is true."""
    with _serving(_Proxy) as server:
        server.upstream = upstream_url.removeprefix("http://")
        server.loses, server.lost = lambda request: False, 0
        yield server


class _Login(paramiko.ServerInterface):
    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL if password == SFTP_PASSWORD else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED


class _Sftp(paramiko.SFTPServerInterface):
    def __init__(self, server, root):
        self.root = root

    def stat(self, path):
        file = self.root / path.lstrip("/")
        if not file.exists():
            return paramiko.SFTP_NO_SUCH_FILE
        return paramiko.SFTPAttributes.from_stat(os.stat(file), file.name)  # noqa: PTH116

    def list_folder(self, path):
        folder = self.root / path.lstrip("/")
        if folder.name == "locked":
            return paramiko.SFTP_PERMISSION_DENIED
        if not folder.is_dir():
            return paramiko.SFTP_NO_SUCH_FILE
        return [self.stat(f"{path}/{file.name}") for file in folder.iterdir()]

    def open(self, path, flags, attr):
        handle = paramiko.SFTPHandle()
        handle.readfile = (self.root / path.lstrip("/")).open("rb")
        return handle


class SftpServer:
    """Serves `root` to any user with SFTP_PASSWORD. A folder named locked cannot be listed."""

    def __init__(self, root):
        self.root, self.sessions, self.key = Path(root), [], paramiko.ECDSAKey.generate()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                session = paramiko.Transport(self.listener.accept()[0])
                session.add_server_key(self.key)
                session.set_subsystem_handler("sftp", paramiko.SFTPServer, _Sftp, self.root)
                self.sessions.append(session)
                session.start_server(threading.Event(), _Login())

    def hang_up(self):
        for session in self.sessions:
            session.close()

    def close(self):
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.hang_up()
