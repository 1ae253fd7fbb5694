"""Files on an SFTP server."""

from typing import Any
from urllib.parse import unquote

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem
from fsspec.spec import AbstractBufferedFile

from nbpipeline.sources.filesystems import listing

_TIMEOUT_SECONDS = 120


def sftp_at(url: str) -> tuple["SftpFiles", str]:
    """The server's file system, which is shared within the process, and the URL's path."""
    # `?` is a wildcard here, and neither it nor `#` ends the path.
    authority, _, path = url.partition("://")[2].partition("/")
    options = SftpFiles._get_kwargs_from_urls(f"sftp://{authority}")
    login = {key: unquote(options[key]) for key in ("username", "password") if key in options}
    files = SftpFiles(**options | login)
    if not files.connected:
        files._connect()
    return files, SftpFiles._strip_protocol(f"/{path}")


class SftpFiles(SFTPFileSystem):  # type: ignore[misc]
    @property
    def connected(self) -> bool:
        transport = self.client.get_transport()
        return bool(transport and transport.is_active())

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.rstrip("/") or "/"

    def _connect(self) -> None:
        """Unlike fsspec, refuse a server whose key differs from the one in ~/.ssh/known_hosts."""
        self.client = paramiko.SSHClient()
        self.client.load_system_host_keys()
        self.client.set_missing_host_key_policy(paramiko.AutoAddPolicy())
        try:
            self.client.connect(self.host, timeout=_TIMEOUT_SECONDS, **self.ssh_kwargs)
        except (paramiko.AuthenticationException, paramiko.BadHostKeyException) as error:
            self.client.close()
            raise PermissionError(str(error)) from None
        except EOFError:
            raise ConnectionError("The server closed the connection") from None
        self.ftp = self.client.open_sftp()
        self.ftp.sock.settimeout(_TIMEOUT_SECONDS)

    def ls(self, path: str, detail: bool = False, **options: Any) -> Any:
        with listing(path):
            return super().ls(path, detail)

    def _open(self, path: str, mode: str = "rb", block_size: Any = None, **options: Any) -> Any:
        """Paramiko's own files do not implement all that `io` and Arrow need."""
        return AbstractBufferedFile(self, path, mode, block_size)

    def cat_file(self, path: str, start: int, end: int) -> bytes:
        length = min(end, self.size(path)) - start
        with self.ftp.open(path, "rb") as file:
            data = b"".join(file.readv([(start, length)]))
        if len(data) < length:
            raise ConnectionError("The connection was dropped, or the file has shrunk")
        return data
