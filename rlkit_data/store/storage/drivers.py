"""One behaviour from fsspec's drivers, which differ in their options, their errors and what is atomic."""

import contextlib
import os
import threading
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import fsspec
from fsspec.implementations.cached import CachingFileSystem

from rlkit_data.errors import require
from rlkit_data.store.storage.base import RefusedError


class Driver:
    """A connection. Its keys are always literal: fsspec's `rm` and `mv` would read [, * and ? as patterns.

    Attributes:
        reader: the file system that the URL names, perhaps with a cache in front.
        fs: the store itself.
        turn: held during a call, as FTP and SFTP have one socket for all threads.
    """

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        if "s3://" in url:
            require("s3fs", "cluster")
        try:
            kind = fsspec.get_filesystem_class(url.partition("://")[0].partition("::")[0])
            # SFTP refuses `use_listings_cache`, and an object store's client is slow to make anew.
            own = {"use_listings_cache": False} if kind.async_impl else {"skip_instance_cache": True}
            self.reader, self._root = fsspec.url_to_fs(url, **{**own, **options})
        except (ImportError, TypeError, ValueError) as error:
            raise RefusedError(
                f"{url}: {error}. Check the URL and its options, or install its driver."
            ) from error
        self.fs = self.reader
        while isinstance(self.fs, CachingFileSystem):
            self.fs = self.fs.fs
        self.fs.dircache.use_listings_cache = False  # A remembered listing would hide others' revisions.
        self.fs.dircache.clear()
        self.pid = os.getpid()
        self.turn = contextlib.nullcontext() if self.fs.async_impl else threading.Lock()

    @property
    def speaks_s3(self) -> bool:
        return "s3" in ([self.fs.protocol] if isinstance(self.fs.protocol, str) else self.fs.protocol)

    @property
    def renames(self) -> bool:
        """Whether `mv` is the server's own rename, and not fsspec's copy and delete."""
        return not self.fs.async_impl and type(self.fs).mv is not fsspec.AbstractFileSystem.mv

    def key(self, path: str) -> str:
        return f"{self._root}/{path}".rstrip("/")

    def put(self, key: str, data: bytes, mode: str = "overwrite") -> None:
        if not self.fs.async_impl:  # Object stores have no folders, and would make a bucket.
            self.fs.makedirs(key.rpartition("/")[0], exist_ok=True)
        self.fs.pipe_file(key, data, mode=mode)

    def put_new(self, key: str, data: bytes, mode: str) -> bool:
        """False if the file is there. Drivers say so in many ways, so after any error this looks."""
        try:
            self.put(key, data, mode)
        except Exception:
            if not self.files(key):
                raise
            return False
        return True

    def rename(self, key: str, new_key: str) -> bool:
        """False if `key` is gone."""
        try:
            self.fs.mv(key, new_key)
        except Exception:
            if self.files(key):
                raise
            return False
        return True

    def names(self, key: str) -> list[str]:
        try:
            keys = self.fs.ls(key, detail=False)
        except Exception as error:
            # A web server without directory indexes answers 404 or 403.
            is_unlisted = key.startswith(("http://", "https://")) and getattr(error, "status", None) == 403
            if isinstance(error, FileNotFoundError) or is_unlisted:
                return []
            raise
        return sorted({key.rstrip("/").rpartition("/")[2] for key in keys})

    def files(self, key: str) -> list[dict[str, Any]]:
        return [info for info in self._tree(key) if info["type"] != "directory"]

    def remove(self, key: str) -> None:
        """File by file, as s3fs drops the errors of a bulk delete."""
        for info in sorted(self._tree(key), key=lambda info: info["name"], reverse=True):
            if info["type"] != "directory":
                with contextlib.suppress(FileNotFoundError):
                    self.fs.rm_file(info["name"])
            elif not self.fs.async_impl:
                with contextlib.suppress(OSError):
                    self.fs.rmdir(info["name"])
        if self.files(key):
            raise PermissionError("it is still there after it was deleted")

    def modified(self, key: str) -> datetime | None:
        """Of some file at or below `key`; None if there is none, or the driver cannot tell."""
        for info in self.files(key)[:1]:
            if isinstance(info.get("mtime"), datetime):  # SFTP
                return info["mtime"].astimezone(UTC)
            if "modify" in info:  # FTP, RFC 3659
                return datetime.strptime(info["modify"][:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
            with contextlib.suppress(NotImplementedError, FileNotFoundError):
                return self.fs.modified(info["name"]).astimezone(UTC)
        return None

    def _tree(self, key: str) -> list[dict[str, Any]]:
        """Files and folders at or below `key`. For a file, the drivers' `find` gives no common answer."""
        try:
            top = {**self.fs.info(key), "name": key}
        except FileNotFoundError:
            return []
        if top["type"] != "directory":
            return [top]
        return list(({key: top} | self.fs.find(key, withdirs=True, detail=True)).values())
