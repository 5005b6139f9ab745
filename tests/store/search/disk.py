"""A disk that forgets what was not synced, and promises no more than POSIX does.

Syncing a file keeps its content and not its name. Syncing a folder keeps its names and not what they lead
to. Of the rest, a power cut may keep any part, in any order.
"""

import os
import stat


class Disk:
    """All below `root` counts as synced at first. Put `fsync` in the place of `os.fsync`."""

    def __init__(self, root):
        self.synced = {}  # by inode: a file's bytes, or a folder's inodes by name
        self.held = {}  # a descriptor of each inode, so that its number is not given to another
        self.root = self._hold(root)
        for path in (root, *root.rglob("*")):
            self.fsync(self.held[self._hold(path)])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for descriptor in self.held.values():
            os.close(descriptor)

    def fsync(self, descriptor):
        inode = os.fstat(descriptor).st_ino
        if inode not in self.held:
            self.held[inode] = os.dup(descriptor)
        self.synced[inode] = self._now(inode)

    def power_cut(self, target, keeps):
        """Make at `target` what is left. `keeps()` says of each unsynced change whether it survives."""
        self._restore(self.root, target, keeps)

    def _restore(self, inode, target, keeps):
        now = self._now(inode)
        synced = self.synced.get(inode, type(now)())
        if isinstance(now, bytes):
            target.write_bytes(now if now == synced or keeps() else synced)
            return
        target.mkdir()
        for name in sorted(now.keys() | synced.keys()):
            child = (now if now.get(name) == synced.get(name) or keeps() else synced).get(name)
            if child is not None:
                self._restore(child, target / name, keeps)

    def _now(self, inode):
        descriptor = self.held[inode]
        status = os.fstat(descriptor)
        if not stat.S_ISDIR(status.st_mode):
            return os.pread(descriptor, status.st_size, 0)
        names = os.listdir(descriptor) if status.st_nlink else []  # noqa: PTH208
        # A descriptor of a lock file would keep its lock.
        return {name: self._hold(name, descriptor) for name in names if not name.endswith(".lock")}

    def _hold(self, path, folder=None):
        inode = os.stat(path, dir_fd=folder).st_ino
        if inode not in self.held:
            self.held[inode] = os.open(path, os.O_RDONLY, dir_fd=folder)
        return inode
