"""The base of storages that can only be read."""

from typing import Any, NoReturn

from rlkit_data.errors import StorageError
from rlkit_data.store.storage.base import Storage


class ReadOnlyStorage(Storage):
    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise StorageError(
            f"{self.url} can only be read. Change a dataset in a folder, then run `rlkit-data publish`."
        )

    write = create = sizes = remove = lease = abandoned = _refuse
