"""However an episode was saved, it converts to the same thing."""

import bz2
import collections
import gzip
import io
import lzma
import pickle
import pickletools
import zipfile

import numpy as np
import pytest
import torch

from rlkit_data import convert, load_dataset
from tests.episodes import assert_same, dump, teacher_episode
from tests.running import python

EPISODE = teacher_episode()
ARRAYS = ("states", "teacher_actions", "rewards", "dones")


def changed(change, names=ARRAYS):
    return EPISODE | {name: change(EPISODE[name]) for name in names}


def saved(content, **options):
    buffer = io.BytesIO()
    torch.save(content, buffer, **options)
    return buffer.getvalue()


def on_cuda(data):
    """What a GPU machine writes: the same bytes, with another location for each storage."""
    assert b"X\x03\x00\x00\x00cpu" in data
    return data.replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0")


def zip_on_cuda(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            target.writestr(
                name, on_cuda(source.read(name)) if name.endswith("data.pkl") else source.read(name)
            )
    return buffer.getvalue()


def as_numpy(major):
    old, new = (b"numpy._core.", b"numpy.core.") if major == 1 else (b"numpy.core.", b"numpy._core.")
    return pickle.dumps(EPISODE, 2).replace(old, new)


def strided(array):
    """A view into a larger storage, with an offset and its axes reversed."""
    reverse = list(range(array.ndim))[::-1]
    return torch.from_numpy(np.stack([array.T] * 2).copy())[1].permute(reverse)


TENSORS = changed(torch.from_numpy)
FORMS = {
    **{f"protocol {n}": lambda n=n: pickle.dumps(EPISODE, n) for n in range(6)},
    "optimised": lambda: pickletools.optimize(pickle.dumps(EPISODE)),
    "numpy 1": lambda: as_numpy(1),
    "numpy 2": lambda: as_numpy(2),
    "gzip": lambda: gzip.compress(pickle.dumps(EPISODE)),
    "bz2": lambda: bz2.compress(pickle.dumps(EPISODE)),
    "xz": lambda: lzma.compress(pickle.dumps(EPISODE)),
    "torch zip of arrays": lambda: saved(EPISODE),
    "torch zip": lambda: saved(TENSORS),
    "torch zip, gzipped": lambda: gzip.compress(saved(TENSORS)),
    "torch legacy": lambda: saved(TENSORS, _use_new_zipfile_serialization=False),
    "torch zip on cuda": lambda: zip_on_cuda(saved(TENSORS)),
    "torch legacy on cuda": lambda: on_cuda(saved(TENSORS, _use_new_zipfile_serialization=False)),
    "tensors in a plain pickle": lambda: pickle.dumps(TENSORS),
    "strided tensors": lambda: saved(changed(strided)),
    "lists of tensors": lambda: saved(changed(lambda array: list(torch.from_numpy(array)))),
    "parameters": lambda: saved(changed(lambda a: torch.nn.Parameter(torch.from_numpy(a)), ["states"])),
    "bfloat16": lambda: saved(changed(lambda a: torch.from_numpy(a).bfloat16(), ["states"])),
    "lists of arrays": lambda: pickle.dumps(changed(list)),
    "object arrays": lambda: pickle.dumps(changed(lambda array: np.fromiter(array, object))),
    "columns": lambda: pickle.dumps(changed(lambda array: array[:, None], ARRAYS[1:])),
    "float flags": lambda: pickle.dumps(changed(np.float32, ["dones"])),
    "float actions": lambda: pickle.dumps(changed(np.float32, ["teacher_actions"])),
    "big-endian": lambda: pickle.dumps(changed(lambda array: array.astype(array.dtype.newbyteorder(">")))),
    "fortran order": lambda: pickle.dumps(changed(np.asfortranarray), 5),
    "moved axes": lambda: pickle.dumps(
        changed(lambda a: a.swapaxes(1, 2).copy().swapaxes(1, 2), ["states"]), 5
    ),
    "ordered dict": lambda: pickle.dumps(collections.OrderedDict(EPISODE)),
    "default dict": lambda: pickle.dumps(collections.defaultdict(list, changed(list))),
    "a list of one": lambda: pickle.dumps([EPISODE]),
    "a list of steps": lambda: pickle.dumps([{key: EPISODE[key][t] for key in EPISODE} for t in range(6)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_episode(tmp_path, form):
    (tmp_path / "episode.pt").write_bytes(FORMS[form]())
    assert not convert(tmp_path / "episode.pt", tmp_path / "d").rejected
    dataset = load_dataset(tmp_path / "d")
    for name, expected in EPISODE.items():
        assert_same(dataset[0][name], expected)
    assert dataset.schema.name == "bomberman" and dataset[0].metadata == {"source": "episode.pt"}


def test_torch_files_convert_where_torch_cannot_be_imported(tmp_path):
    count = np.arange(6, dtype=np.uint16 if torch.__version__ >= "2.6" else np.int16)  # 2.5 cannot save it.
    (tmp_path / "a.pt").write_bytes(saved(TENSORS | {"count": torch.from_numpy(count)}))
    program = "import sys; sys.modules['torch'] = None; import rlkit_data; rlkit_data.convert(*sys.argv[1:])"
    python("-c", program, tmp_path / "a.pt", tmp_path / "d")
    assert_same(load_dataset(tmp_path / "d")[0]["count"], count)


def test_plain_lists_take_the_dtypes_of_their_neighbours(tmp_path):
    dump(tmp_path / "in/0.pkl", changed(np.ndarray.tolist))
    dump(tmp_path / "in/1.pkl", EPISODE)
    assert not convert(tmp_path / "in", tmp_path / "d").rejected
    assert_same(load_dataset(tmp_path / "d")[0]["states"], EPISODE["states"])


@pytest.mark.parametrize(
    ("pack", "metadata"),
    [
        (pickle.dumps, {}),
        (lambda episodes: b"".join(map(pickle.dumps, episodes)), {}),
        (lambda episodes: pickle.dumps({"episodes": tuple(episodes), "env": "maze"}), {"env": "maze"}),
        (lambda episodes: pickle.dumps(dict(enumerate(episodes))), {"key": 2}),
    ],
)
def test_one_file_may_hold_many_episodes(tmp_path, pack, metadata):
    episodes = [teacher_episode(seed) for seed in range(3)]
    (tmp_path / "all.bin").write_bytes(pack(episodes))
    convert(tmp_path / "all.bin", tmp_path / "d")
    dataset = load_dataset(tmp_path / "d")
    assert_same([episode["rewards"] for episode in dataset], [episode["rewards"] for episode in episodes])
    assert dataset[2].metadata == {"source": "all.bin", **metadata}
    assert dataset.episodes["episode_id"].n_unique() == 3


def test_unusual_dtypes_in_metadata_survive(tmp_path):
    extras = {
        "record": np.array([(1, (2.0, 3.0))], [("n", ">i2"), ("xy", "f4", (2,))]),
        "when": np.datetime64("2021-03-04T05"),
        "names": np.array(["a", "bc"]),
        "seen": {1, 2},
        "raw": bytearray(b"\xff"),
    }
    for protocol in (2, 5):
        convert(dump(tmp_path / f"{protocol}.pkl", EPISODE | extras, protocol), tmp_path / "d")
        metadata = load_dataset(tmp_path / "d")[-1].metadata
        assert metadata.pop("record").tolist()[0][0] == 1
        assert_same(metadata, {"source": f"{protocol}.pkl"} | {key: extras[key] for key in list(extras)[1:]})
