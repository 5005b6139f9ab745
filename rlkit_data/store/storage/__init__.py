"""Where a dataset's files lie: in a folder, behind an fsspec URL or on the hub."""

import os
from collections.abc import Mapping
from typing import Any

from rlkit_data.store.storage.base import Location, RefusedError, Storage, StoredFile
from rlkit_data.store.storage.local import LocalStorage

__all__ = ["LocalStorage", "Location", "RefusedError", "Storage", "StoredFile", "open_storage"]


def open_storage(location: Location | Storage, options: Mapping[str, Any] | None = None) -> Storage:
    """A local folder, a dataset on the hub, or any URL that fsspec knows, with `options` for its client."""
    if isinstance(location, Storage):
        return location
    url = os.fspath(location).removeprefix("file://").removeprefix("local://")
    if "://" not in url:
        return LocalStorage(url)
    if url.startswith("hf://"):
        from rlkit_data.store.storage.hub import HubStorage

        return HubStorage.at(url, options or {})
    from rlkit_data.store.storage.remote import RemoteStorage  # fsspec is slow to import

    return RemoteStorage(url, options or {})
