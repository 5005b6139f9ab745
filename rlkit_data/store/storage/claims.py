"""Exclusive creation on a store that lacks it: announce the file, then look for rivals.

Of two writers that each write a claim and then list the folder, at least one sees the other's. Whoever sees
a rival withdraws, and tries again a little later.
"""

import random
import re
import time

from rlkit_data.store.storage.base import RefusedError, Storage

CLAIM = re.compile(r"(?P<file>.+)\.(?P<owner>[0-9a-f]{16})\.(?P<time>\d+)\.claim")
PATIENCE_SECONDS = 30

_jitter = random.SystemRandom()  # Rivals may have been seeded alike.


def claim(storage: Storage, path: str, data: bytes, owner: str, lifetime: float) -> str | None:
    """The path of a copy of `data` that is the only claim to `path`; None if `path` exists.

    A rival's claim that is `lifetime` seconds old was left by a killed writer, and is deleted.
    """
    folder, _, name = path.rpartition("/")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        ours = f"{name}.{owner}.{int(time.time())}.claim"
        storage.write(f"{folder}/{ours}", data)
        names, rivals = storage.names(folder), []
        for match in filter(None, map(CLAIM.fullmatch, names)):
            if match["file"] != name or match["owner"] == owner:
                continue
            if time.time() - int(match["time"]) >= lifetime:
                storage.remove(f"{folder}/{match[0]}")
            else:
                rivals.append(match[0])
        taken = bool(storage.sizes(path))  # Asked last, as a rival's claim turns into the file.
        if ours in names and not rivals and not taken:
            return f"{folder}/{ours}"
        storage.remove(f"{folder}/{ours}")
        if taken:
            return None
        if time.monotonic() >= deadline:
            raise RefusedError(
                f"{storage.url}: another writer is committing, and this store takes one at a time. Run "
                f"again. If that writer was killed, its claim lapses within {lifetime:.0f} seconds."
                if rivals
                else f"{storage.url}/{folder} does not list a file that was just written to it, so writers "
                "could overwrite each other. Write to a folder or to S3."
            )
        time.sleep(_jitter.uniform(0.02, 0.4))
