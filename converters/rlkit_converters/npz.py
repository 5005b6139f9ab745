"""NumPy's .npz: the expert files of stable-baselines and imitation, flat arrays, or one episode."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_converters.reading.containers.files import starts_with
from rlkit_converters.reading.containers.npy import Member, explained
from rlkit_converters.reading.cutting import read_flat
from rlkit_converters.reading.limits import Budget
from rlkit_converters.reading.names import dropped, key_for, names_an_episode, required_keys
from rlkit_converters.reading.records import Items, read_each, read_episode
from rlkit_data.converter import Note, ReadOptions
from rlkit_data.episode import Episode
from rlkit_data.episode.arrays import step_count
from rlkit_data.errors import FormatError
from rlkit_data.system.compression import ZIP_MAGIC

SUFFIXES = (".npz",)


def sniff(path: Path) -> bool:
    return names_an_episode(_array_names(path))


def resembles(path: Path) -> bool:
    return bool(_array_names(path)) or (path.suffix.lower() in SUFFIXES and starts_with(path, ZIP_MAGIC))


def read(path: Path, options: ReadOptions) -> Items:
    budget, renames = Budget(path.stat().st_size), options.renames
    with explained():
        archive = zipfile.ZipFile(path)
    with archive:
        entries = {e.filename[:-4]: e for e in archive.infolist() if e.filename.endswith(".npy")}
        budget.check_total("the archive", sum(entry.file_size for entry in entries.values()))
        members = {name: Member(archive, e, budget) for name, e in entries.items() if renames.get(name) != ""}
        needed = required_keys(members, renames)
        yield from dropped(entries, renames)
        for key in needed:
            _check_numeric(key, members[key])
        arrays: dict[str, Any] = {}
        for name, member in members.items():
            if member.is_pickled:
                yield Note(f"left '{name}' unread, as it is a pickle")
            else:
                member.verify()
                arrays[name] = member
        if _is_batched(arrays, *needed, renames):
            yield from _read_batched(path, arrays, needed[1], renames, budget)
            return
        returns = arrays.pop("episode_returns", None)
        if "indices" in arrays and step_count(arrays["indices"]) != step_count(arrays[needed[1]]):
            yield from _mark_splits(arrays, step_count(arrays[needed[1]]) or 0, budget)
        sums = []
        for item in read_flat(path, arrays, options, budget):
            sums += [item["rewards"].sum(dtype=float)] if isinstance(item, Episode) else []
            yield item
        if returns is not None and not _agree(returns[()], sums):
            yield Note("'episode_returns' differs from the sums of the rewards, so check the episode starts")


def _array_names(path: Path) -> list[str]:
    if not starts_with(path, ZIP_MAGIC):
        return []
    try:
        with explained(), zipfile.ZipFile(path) as archive:
            return [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
    except FormatError:
        return []


def _check_numeric(key: str, member: Member) -> None:
    if member.is_pickled:
        raise FormatError(
            f"'{key}' is an array of objects. Save numeric arrays, or a pickled list of episodes."
        )
    if member.dtype.kind in "SU":
        raise FormatError(
            f"'{key}' holds text, such as the names of image files. Save the values themselves."
        )


def _mark_splits(arrays: dict[str, Any], rows: int, budget: Budget) -> Items:
    """imitation lists where the actions are split, and has one `terminal` for each episode."""
    budget.check_piece(f"a file of {rows:,} actions", 8 * rows)
    splits = arrays.pop("indices")[()]
    ends = np.append(splits, rows).astype(np.int64) if splits.dtype.kind in "iuf" else np.zeros(1)
    if (np.diff(ends, prepend=0) < 1).any():
        raise FormatError(f"'indices' does not rise from 1 to below the {rows:,} actions. Save it again.")
    arrays["dones"] = np.zeros(rows, bool)
    arrays["dones"][ends - 1] = True
    arrays["terminal"], terminal = np.zeros(rows, bool), arrays.get("terminal")
    if terminal is not None:
        if terminal.shape != ends.shape or terminal.dtype.kind not in "biuf":
            raise FormatError(f"'terminal' does not have one flag for each of {len(ends):,} episodes.")
        arrays["terminal"][ends - 1] = terminal[()]
    yield Note("found the episodes by 'indices'")


def _is_batched(arrays: Mapping[str, Any], states: str, actions: str, renames: Mapping[str, str]) -> bool:
    """Whether the arrays are [episodes, steps, ...]."""
    shape: tuple[int, ...] = getattr(arrays.get(key_for("rewards", arrays, renames)), "shape", ())
    return (
        len(shape) >= 2
        and shape[1] > 1
        and arrays[actions].shape[:2] == shape[:2]
        and len(arrays[states].shape) >= 2
    )


def _read_batched(
    path: Path, arrays: Mapping[str, Member], actions: str, renames: Mapping[str, str], budget: Budget
) -> Items:
    count = arrays[actions].shape[0]
    rows = {name: array for name, array in arrays.items() if array.shape[:1] == (count,)}
    budget.check_piece("an episode", sum(array.nbytes for array in rows.values()) // max(count, 1))
    yield Note("read the arrays as [episode, step, ...], as the rewards have two axes")
    yield from (
        Note(f"left out '{name}', which has no row for each episode") for name in arrays.keys() - rows
    )
    yield from read_each(
        path,
        enumerate(range(count)),
        lambda n: read_episode({name: array[n : n + 1][0] for name, array in rows.items()}, renames),
    )


def _agree(returns: np.ndarray, sums: list[float]) -> bool:
    """stable-baselines records no return for an unfinished last episode."""
    if returns.dtype.kind not in "iuf" or not 0 <= len(sums) - returns.size <= 1:
        return False
    return np.allclose(returns.ravel(), sums[: returns.size], rtol=1e-4, atol=1e-4)
