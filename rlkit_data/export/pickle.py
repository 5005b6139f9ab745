"""One pickle of a list with a dict for each episode, which loads with NumPy alone."""

import pickle
from pathlib import Path

from rlkit_data.errors import RlkitError
from rlkit_data.export.formats import EXPORT_VERSION, MARK
from rlkit_data.export.reading import each_episode
from rlkit_data.store.readable import DatasetLike

# The last protocol with no frames and with numbered memo entries, so that pickles can be spliced.
_PROTOCOL = 3


def write(dataset: DatasetLike, path: Path) -> list[str]:
    """The list is written an item at a time, and never held in memory."""
    if dataset.schema.paths(MARK):
        raise RlkitError(f"{dataset.url} has a field '{MARK}', a key that pickles need. Use --to parquet.")
    with path.open("wb") as file:
        file.write(pickle.PROTO + bytes([_PROTOCOL]) + pickle.EMPTY_LIST)
        for number, episode in enumerate(each_episode(dataset)):
            record = {
                "version": EXPORT_VERSION,
                "episode_id": episode.episode_id,
                "metadata": dict(episode.metadata),
                "final_state": episode.final_state,
                **({} if number else {"schema": dataset.schema.to_json()}),
            }
            item = pickle.dumps({**episode, MARK: record}, _PROTOCOL)
            file.write(memoryview(item)[2:-1])
            file.write(pickle.APPEND)
        file.write(pickle.STOP)
    return []
