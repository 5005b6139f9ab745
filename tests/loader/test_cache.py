import os
import resource
import subprocess
import sys

import numpy as np
import psutil
import pytest

from rlkit_data import RlkitError, load_dataset, set_fields
from rlkit_data.system import memory_maps
from rlkit_data.system.cache import Cache
from tests.episodes import assert_same, flip_byte, make_episode, write
from tests.running import ROOT

CHECK_AN_EPOCH = """
import sys
from rlkit_data import load_dataset
dataset = load_dataset(sys.argv[1])
states = [episode["states"] for episode in dataset]
for batch in dataset.transitions(64):
    for row, (episode, step) in enumerate(zip(batch["episode"], batch["step"])):
        assert (batch["states"][row] == states[episode][step]).all()
"""


@pytest.fixture
def large(tmp_path):
    """Its cache entries are large enough to be mapped."""
    return write(
        tmp_path / "d", [make_episode(seed, 100, shape=(200,)) for seed in range(8)], segment_bytes=200_000
    )


def entries(cache):
    return {path.name: path.stat().st_ino for path in cache.glob("*.entry")}


def test_entries_are_shared_by_views_revisions_and_overlays(large, cache):
    list(large.transitions(64))
    before = entries(cache)
    list(load_dataset(large.url)[2:].transitions(64))
    assert entries(cache) == before
    set_fields(large.url, lambda episode: {"rewards": episode["rewards"] + 1})
    list(write(large.url, [make_episode(shape=(200,))]).transitions(64, fields=["states"]))
    assert entries(cache).items() > before.items() and len(entries(cache)) == len(before) + 1


@pytest.mark.parametrize("harm", ["flip", "cut", "empty", "swap"])
def test_a_damaged_entry_is_made_again(large, cache, harm):
    expected = list(large.transitions(64))
    paths = sorted(cache.iterdir())
    contents = [path.read_bytes() for path in paths]
    for path, content, other in zip(paths, contents, contents[1:] + contents[:1], strict=True):
        path.write_bytes({"flip": content, "cut": content[:-100], "empty": b"", "swap": other}[harm])
        if harm == "flip":
            flip_byte(path, 0.1)
    assert_same(list(large.transitions(64)), expected)
    assert [path.read_bytes() for path in paths] == contents


def test_the_cache_may_be_deleted_in_the_middle_of_a_pass(large, cache):
    batches = iter(large.transitions(64, num_workers=0))
    first = next(batches)
    for path in cache.iterdir():
        path.unlink()
    assert_same([first, *batches], list(large.transitions(64)))


def test_a_full_disk_costs_a_warning_and_nothing_else(large, cache):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    list(
        write(cache.parent / "warm", [make_episode(shape=(200,))]).transitions()
    )  # Compiles without the limit.
    done = subprocess.run(
        [sys.executable, "-c", CHECK_AN_EPOCH, large.url], preexec_fn=limit, capture_output=True
    )
    assert done.returncode == 0 and b"RLKIT_DATA_CACHE" in done.stderr, done.stderr
    assert not list(cache.glob("*.draft"))


def test_processes_may_fill_one_cache_together(large, cache):
    processes = [
        subprocess.Popen([sys.executable, "-c", CHECK_AN_EPOCH, large.url], cwd=ROOT) for _ in range(3)
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert not list(cache.glob("*.draft"))


def test_mapped_entries_hold_no_file_descriptors(large, cache):
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    loader = large.transitions(64)
    list(loader)
    assert len(os.listdir("/dev/fd")) == before  # noqa: PTH208


def test_the_least_recently_used_entries_go_and_other_files_stay(cache, monkeypatch):
    monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", "3.5 kB")
    store = Cache()
    for key in "abc":
        store.put(key, [np.zeros(1000, np.uint8)])
    (cache / "mine.txt").write_bytes(bytes(5000))
    for path in cache.iterdir():
        os.utime(path, (0, 0))
    store.get("a"), store.get("c")
    store.put("d", [bytes(1000)])
    store.put("e", [bytes(4000)])
    assert [key for key in "abcde" if store.get(key) is not None] == ["a", "c", "d"]
    assert (cache / "mine.txt").exists()


def test_a_full_cache_is_not_scanned_for_each_entry(cache, monkeypatch):
    monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", "100 kB")
    store, scans, scan = Cache(), [], os.scandir
    for number in range(1000):
        store.put(f"old {number}", [bytes(84)])
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda folder: scans.append(folder) or scan(folder))
        for number in range(200):
            store.put(f"new {number}", [bytes(84)])
    assert 0 < len(scans) <= 10 and store.get("new 0") is not None
    assert 97_000 < sum(path.stat().st_size for path in cache.iterdir()) <= 100_000


def test_entries_beyond_the_limit_on_maps_are_read(large, cache, monkeypatch):
    def maps():
        return len([found for found in psutil.Process().memory_maps(False) if str(cache) in found.path])

    first, second = large.transitions(64), large.transitions(64)
    expected, mapped = list(first), maps()
    monkeypatch.setattr(memory_maps, "_MOST_MAPS", 1)
    assert_same(list(second), expected)
    assert maps() == mapped > 0


@pytest.fixture
def compressible(tmp_path):
    """8 MB, 250 kB when narrowed, and a few kB when compressed too."""
    rng = np.random.default_rng(0)
    states = [rng.integers(2, size=(4, 1024)).astype(np.float32).repeat(25, axis=0) for _ in range(20)]
    return write(tmp_path / "d", [make_episode(seed, 100, states=rows) for seed, rows in enumerate(states)])


@pytest.mark.parametrize(("cap", "all_fit"), [(200_000, True), (12_000, False)])
def test_streaming_keeps_the_blocks_that_fit_for_later_epochs(compressible, cache, monkeypatch, cap, all_fit):
    def epoch(**options):
        fields = ["states", "next_states", "returns_to_go"]
        return list(compressible.transitions(64, shuffle_bytes=50_000, fields=fields, **options))

    monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", "1")
    expected, discounted = epoch(), epoch(gamma=0.5)
    monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", str(cap))
    assert_same(epoch(), expected)
    kept = entries(cache)
    assert len(kept) == 20 if all_fit else 0 < len(kept) < 20
    assert sum(path.stat().st_size for path in cache.iterdir()) <= cap
    assert_same(epoch(), expected)
    assert entries(cache) == kept
    flip_byte(cache / min(kept), 0.5)
    assert_same(epoch(), expected)
    assert_same(epoch(gamma=0.5), discounted)


def test_the_cap_counts_narrowed_bytes(tmp_path, cache, monkeypatch):
    states = np.random.default_rng(0).integers(2, size=(1000, 256)).astype(np.float32)  # 1 MB, or 32 kB
    dataset = write(tmp_path / "d", [make_episode(length=1000, states=states)])
    for cap, streams in (("100kB", False), ("20KiB", True)):
        monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", cap)
        assert dataset.transitions().streams == streams
    monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", "plenty")
    with pytest.raises(RlkitError, match="such as 2GB"):
        dataset.transitions()
