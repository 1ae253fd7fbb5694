"""Files on an SFTP server."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem
from fsspec.spec import AbstractBufferedFile

from nbpipeline.sources.filesystems import listing

_TIMEOUT_SECONDS = 120
_SHARED_KNOWN_HOSTS = Path("/etc/ssh/ssh_known_hosts")


def sftp_at(url: str) -> tuple[SftpFiles, str]:
    """The server's file system, which is shared within the process, and the URL's path."""
    # `?` is a wildcard here, and neither it nor `#` ends the path.
    authority, _, path = url.partition("://")[2].partition("/")
    options = SftpFiles._get_kwargs_from_urls(f"sftp://{authority}")
    login = {key: unquote(options[key]) for key in ("username", "password") if key in options}
    files = SftpFiles(**options | login)
    if not files.connected:
        files._connect()
    return files, SftpFiles._strip_protocol(f"/{path}")


class _RefuseUnknownHost(paramiko.MissingHostKeyPolicy):
    """Anyone on the way could pose as an unknown server, take the password and send other rows."""

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        raise PermissionError(
            f"the server is not in ~/.ssh/known_hosts. Check with its owner that its key is "
            f"{key.fingerprint}, then add the line '{hostname} {key.get_name()} "
            f"{key.get_base64()}' to that file, for each user and machine that runs the pipeline"
        )


class SftpFiles(SFTPFileSystem):  # type: ignore[misc]
    @property
    def connected(self) -> bool:
        transport = self.client.get_transport()
        return bool(transport and transport.is_active())

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.rstrip("/") or "/"

    def _connect(self) -> None:
        """Unlike fsspec, log in only to a server whose key is in a known_hosts file."""
        self.client = paramiko.SSHClient()
        if _SHARED_KNOWN_HOSTS.is_file():
            self.client.load_system_host_keys(str(_SHARED_KNOWN_HOSTS))
        self.client.load_system_host_keys()
        self.client.set_missing_host_key_policy(_RefuseUnknownHost())
        try:
            self.client.connect(self.host, timeout=_TIMEOUT_SECONDS, **self.ssh_kwargs)
        except paramiko.BadHostKeyException as error:
            self.client.close()
            raise PermissionError(
                f"the server's key, {error.key.fingerprint}, does not match the one in "
                "known_hosts. If its owner confirms the new key, replace the server's line there"
            ) from None
        except (paramiko.AuthenticationException, PermissionError) as error:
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
