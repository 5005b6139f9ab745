import collections
import dataclasses
import enum
import gzip
import os
import pickle
import random

import numpy as np
import pytest
import torch

from rlkit_converters import pickles
from rlkit_converters.reading.containers.pickles import files as containers
from rlkit_data import load_dataset
from rlkit_data.converter import ReadOptions
from rlkit_data.errors import FormatError
from tests.episodes import dump, make_episode, teacher_episode, write_pickles
from tests.running import cli, cli_json


class Calls:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


@dataclasses.dataclass
class Board:
    size: int


class Side(enum.Enum):
    LEFT = "left"


Point = collections.namedtuple("Point", "x y")
GOOD = teacher_episode()


def endless_list():
    steps = []
    steps += [steps] * 6
    return steps


def pickled(**changes):
    return pickle.dumps(GOOD | changes)


BAD = {
    "empty": (b"", "is empty"),
    "cut off": (pickled()[:-500], "is cut off"),
    "cut-off gzip": (gzip.compress(pickled())[:-40], "is cut off"),
    "cut-off zip": (b"PK\x03\x04" + bytes(50), "is cut off"),
    "text": (b"(just a note)\n", "no format"),
    "lfs pointer": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "weights": (pickle.dumps({"fc.weight": np.ones(3)}), "no key holds the states"),
    "a number": (pickle.dumps(3), "not a dict"),
    "an empty list": (pickle.dumps([]), "no episode"),
    "short rewards": (pickled(rewards=np.zeros(5)), "'rewards' has 5 rows, but there are 6"),
    "short game states": (pickled(game_states=[{}] * 2), "'game_states' has 2 rows"),
    "nan reward": (pickled(rewards=np.full(6, np.nan)), "NaN or infinite"),
    "infinite reward": (pickled(rewards=[0, 0, 0, 0, 0, -np.inf]), "infinite at step 5"),
    "ten channels": (pickle.dumps(teacher_episode(channels=10)), "[T, 10, 17, 17]"),
    "other dtype": (pickled(states=GOOD["states"].astype(float)), "float64"),
    "unknown action": (pickled(teacher_actions=np.full(6, 6)), "0 to 6"),
    "fractional action": (pickled(teacher_actions=np.full(6, 0.5)), "'actions' is float64"),
    "named actions": (pickled(teacher_actions=["UP"] * 6), "must hold numbers"),
    "endless states": (pickled(states=endless_list()), "values"),
    "a custom class": (pickled(board=Board(3)), "test_rejection.Board"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_is_rejected_by_name_and_cause_and_the_others_land(tmp_path, kind):
    content, cause = BAD[kind]
    source = write_pickles(tmp_path / "in", 3, teacher_episode, first=1)
    (source / "episode_000000.pt").write_bytes(content)
    (line,) = cli("convert", source, "-o", tmp_path / "d", status=3).stderr.splitlines()[:1]
    assert line.startswith("rejected episode_000000.pt: ") and cause in line
    dataset = load_dataset(tmp_path / "d")
    assert len(dataset) == 3 and dataset.schema.fields["states"].shape == (9, 17, 17)
    assert cli_json("log", tmp_path / "d")["revisions"][0]["rejected"][0]["source"] == "episode_000000.pt"


def test_strict_commits_nothing(tmp_path):
    source = write_pickles(tmp_path / "in", 2)
    dump(source / "z.pkl", make_episode(shape=(9,)))
    assert "z.pkl" in cli("convert", source, "-o", tmp_path / "d", "--strict", status=1).stderr
    assert not (tmp_path / "d").exists()


def test_one_bad_episode_among_many_is_named_by_its_place(tmp_path):
    episodes = [make_episode(), make_episode(rewards=[1.0]), make_episode(shape=(2,)), make_episode(1)]
    messages = cli("convert", dump(tmp_path / "all.pkl", episodes), "-o", tmp_path / "d", status=3).stderr
    assert "all.pkl#1: field 'rewards'" in messages and "all.pkl#2: field 'states'" in messages
    assert len(load_dataset(tmp_path / "d")) == 2


def test_an_extra_field_of_the_wrong_length_does_not_pass_as_metadata(tmp_path):
    source = write_pickles(tmp_path / "in", 3, values=np.ones(5))
    dump(source / "a.pkl", make_episode(values=np.ones(4)))
    assert "a.pkl: field 'values' has 4 rows" in cli("convert", source, "-o", tmp_path / "d", status=3).stderr


@pytest.mark.parametrize("wrapping", ["plain", "torch", "inside a tensor"])
def test_code_in_a_pickle_runs_only_when_trusted(tmp_path, wrapping):
    marker, source = tmp_path / "ran", tmp_path / "e.pt"
    call = Calls(os.mkdir, (str(marker),))
    if wrapping == "inside a tensor":
        call = Calls(torch.storage._load_from_bytes, (pickle.dumps(call),))
    (torch.save if wrapping == "torch" else lambda content, path: dump(path, content))(
        GOOD | {"x": call}, source
    )
    messages = cli("convert", source, "-o", tmp_path / "d", status=1).stderr
    assert f"{os.mkdir.__module__}.mkdir" in messages and "--trust-pickle" in messages and not marker.exists()
    cli("convert", source, "-o", tmp_path / "d", "--trust-pickle", status=int(wrapping == "inside a tensor"))
    assert marker.exists()


def test_trusted_objects_become_plain_data(tmp_path):
    record = make_episode(board=Board(3), game_states=[{Side.LEFT: Point(1, np.int8(2))}] * 5)
    messages = cli("convert", dump(tmp_path / "e.pt", record), "-o", tmp_path / "d", "--trust-pickle").stderr
    episode = load_dataset(tmp_path / "d")[0]
    assert episode.metadata["board"] == {"size": 3} and episode["game_states"][0] == {
        "left": {"x": 1, "y": 2}
    }
    assert "test_rejection.Board as plain data" in messages


@pytest.mark.parametrize(
    "forgery",
    [
        Calls(np.ndarray, ((1,), "O", b"\x01" * 8)),
        Calls(np.zeros(1).__reduce__()[0], (np.ndarray, (0,), b"b"), (1, (9,), np.dtype("O"), False, [None])),
        Calls(
            np.zeros(1).__reduce__()[0], (np.ndarray, (0,), b"b"), (1, (10**12,), np.dtype("f4"), False, b"")
        ),
        Calls(bytearray, (10**12,)),
        Calls(torch._utils._rebuild_tensor_v2, (torch.zeros(2), 0, (100,), (1,), False, {})),
    ],
)
def test_allowed_names_cannot_reach_memory_that_the_file_does_not_hold(tmp_path, forgery):
    with pytest.raises(FormatError, match="damaged"):
        list(pickles.read(dump(tmp_path / "e.pt", GOOD | {"x": forgery}), ReadOptions()))


def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "MAX_UNPACKED_BYTES", 1 << 20)
    (tmp_path / "e.pkl.gz").write_bytes(gzip.compress(pickled(padding=bytes(2 << 20))))
    assert (
        "unpacks to more than" in cli("convert", tmp_path / "e.pkl.gz", "-o", tmp_path / "d", status=1).stderr
    )


def test_randomly_damaged_files_never_crash_a_run(tmp_path):
    rng, original = random.Random(0), pickle.dumps(make_episode(game_states=GOOD["game_states"][:5], seed_=1))
    source = write_pickles(tmp_path / "in", 1)
    for number in range(150):
        data = bytearray(original)
        data[rng.choice([rng.randrange(700), -rng.randrange(1, 200)])] ^= 1 << rng.randrange(8)
        (source / f"{number}.pkl").write_bytes(data)
    cli("convert", source, "-o", tmp_path / "d", "--workers", 1, status=3)
    rejected = {
        entry["source"].split("#")[0] for entry in cli_json("log", tmp_path / "d")["revisions"][0]["rejected"]
    }
    assert len(rejected | {episode.metadata["source"] for episode in load_dataset(tmp_path / "d")}) == 151
