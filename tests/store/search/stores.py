"""One store of each kind that commits differently, and a tripwire on every call to it."""

import errno
import os
import shutil

import fsspec
from fsspec.implementations.local import LocalFileSystem

from rlkit_data.errors import StorageError
from rlkit_data.store.storage import open_storage


class Share(LocalFileSystem):
    """Like SFTP: it renames, and creates by a look and then a write."""

    protocol = "share"
    tripwire = None
    rm = fsspec.AbstractFileSystem.rm  # It takes patterns.

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).rpartition("://")[2])

    def pipe_file(self, path, value, mode="overwrite"):
        if mode == "create" and self.exists(path):
            raise FileExistsError(path)
        self._request("put", self._put)(path, value, mode)

    def mv(self, path, new_path):
        self._request("mv", os.replace)(path, new_path)

    def _put(self, path, value, mode):
        with self.open(path, "wb") as file:
            file.write(value)

    def _request(self, name, function):
        return Share.tripwire.on(name, function, raw=True) if Share.tripwire else function


class Blobs(Share):
    """An object store that neither renames nor creates atomically."""

    protocol = "blobs"
    mv = fsspec.AbstractFileSystem.mv


class Bucket(Blobs):
    """Like S3, whose client reports a failed condition as EINVAL."""

    protocol = ("bucket", "s3")

    def pipe_file(self, path, value, mode="overwrite"):
        self._request("put", self._put)(path, value, mode)

    def _put(self, path, value, mode):
        if mode == "create" and self.exists(path):
            raise OSError(errno.EINVAL, "At least one of the pre-conditions you specified did not hold")
        super()._put(path, value, mode)


PREFIXES = {"folder": "", "bucket": "bucket://", "share": "share://", "blobs": "blobs://"}
for driver in (Share, Blobs, Bucket):
    fsspec.register_implementation(driver.__name__.lower(), driver, clobber=True)

_CALLS = (
    *("read", "read_part", "write", "write_all", "mark", "create", "sync"),
    *("names", "sizes", "remove", "abandoned"),
)


class Tripwire:
    """Numbers the calls to a storage, and to what is below it, and hands the call `number` to `fault`.

    `fault(tripwire, call, error)` gets the call itself, and the error that a failure of it would be.

    Attributes:
        calls: the name and first argument of each so far.
        is_down: makes every further call fail, as in an outage or after a kill.
    """

    def __init__(self, number=None, fault=None):
        self.number, self.fault = number, fault
        self.calls, self.is_down, self.is_armed = [], False, True

    def on(self, name, function, raw=False):
        def wired(*arguments, **options):
            if not self.is_armed:
                return function(*arguments, **options)
            # NFS answers so when it repeats a `link` whose first answer got lost.
            code = errno.EEXIST if name == "link" else errno.EIO
            error = OSError(code, "injected") if raw else StorageError("injected")
            if self.is_down:
                raise error
            self.calls.append((name, str(arguments[0])[-60:]))
            if len(self.calls) - 1 == self.number:
                return self.fault(self, lambda: function(*arguments, **options), error)
            return function(*arguments, **options)

        return wired

    def storage(self, url, patch):
        """The storage at `url`, which also serves as its own path."""
        storage = open_storage(url)
        extra = {"__fspath__": lambda self: url, "map": lambda self, function, items: [*map(function, items)]}
        storage.__class__ = type("Wired", (type(storage),), extra)
        for name in _CALLS:
            setattr(storage, name, self.on(name, getattr(storage, name)))
        patch.setattr(os, "link", self.on("link", os.link, raw=True))
        patch.setattr(Share, "tripwire", self)
        return storage


def fresh_copy(original, target):
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(original, target)
