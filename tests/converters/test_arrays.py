"""D4RL, d3rlpy, robomimic, .npz and pickled paths."""

import io
import json
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest

from rlkit_data import convert, load_dataset
from rlkit_schemas import Discrete
from tests.converters.played import LENGTHS, PLAYED, assert_played, converted, flat, joined, refusal
from tests.episodes import assert_same, dump
from tests.running import cli, cli_json

STARTS = np.isin(np.arange(12), [0, 4, 7])


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def npz(path, arrays):
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)
    return path


def test_the_files_that_the_peers_wrote_give_the_expected_totals(shared, tmp_path):
    for name, expected in json.loads((shared / "peers/expected.json").read_text()).items():
        cli("convert", shared / "peers" / name, "-o", tmp_path / name)
        info = cli_json("info", tmp_path / name)
        assert {key: info[key] for key in expected} == pytest.approx(expected), name


@pytest.mark.parametrize("save", [hdf5, npz])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"terminals": joined("terminations").astype(np.float32)[:, None]},
        {"timeouts": None},
        {"timeouts": None, "episode_terminals": np.roll(STARTS, -1), "discrete_action": True},
        {"timeouts": None, "episode": np.repeat([7, 3, 5], LENGTHS)},
        {"observations": joined("all_states"), "next_observations": None},
        {"observations": np.asfortranarray(flat()["observations"]).astype(">f4")},
    ],
    ids=["d4rl", "float flags", "no time-outs", "d3rlpy 1", "ids", "final rows", "by column"],
)
def test_flat_arrays_keep_ends_final_states_and_dtypes(tmp_path, save, changes):
    dataset = converted(save(tmp_path / "no-suffix", flat(**changes)))
    assert_played(dataset)
    assert len(dataset.schema.fields) == 7


def test_without_next_states_no_final_state_is_taken_from_the_next_episode(tmp_path):
    assert_played(converted(hdf5(tmp_path / "f", flat(next_observations=None))), finals=False)


def test_next_states_that_differ_are_kept_and_still_give_the_final_state(tmp_path):
    noisy = flat()["next_observations"] + 1
    dataset = converted(hdf5(tmp_path / "f", flat(next_observations=noisy)))
    assert_same(dataset.column("source_next_states"), noisy)
    assert_same(dataset[1].final_state, noisy[6])


def test_a_time_limit_cuts_a_file_without_time_outs(tmp_path):
    dataset = converted(hdf5(tmp_path / "f", flat(timeouts=None, next_observations=None)), time_limit=5)
    assert dataset.episodes.select("length", "terminated").rows() == [(4, True), (5, False), (3, False)]


def test_infos_become_fields_and_metadata_stays_metadata(tmp_path):
    extras = {"infos/qpos": np.arange(12), "metadata/algorithm": "SAC", "metadata/bias": np.ones(12)}
    path = hdf5(tmp_path / "f", flat(**extras, **{"metadata/weight": np.ones((99, 99))}))
    assert "left out metadata/weight" in cli("convert", path, "-o", tmp_path / "d").stderr
    episode = load_dataset(tmp_path / "d")[1]
    assert episode["infos"]["qpos"].tolist() == [4, 5, 6]
    assert_same(episode.metadata["metadata"], {"algorithm": "SAC", "bias": np.ones(12)})


@pytest.mark.parametrize("save", [hdf5, npz])
def test_unknown_keys_take_map(tmp_path, save):
    path = save(tmp_path / "f", flat(observations=None, x=flat()["observations"], junk=np.ones(12)))
    assert "--map KEY=states" in refusal(path)
    dataset = converted(path, renames={"x": "states", "junk": ""})
    assert_played(dataset)
    assert "junk" not in dataset[0]


@pytest.mark.parametrize(
    ("changes", "cause", "status"),
    [
        ({"rewards": np.ones(11)}, "'rewards' has 11 rows, but 'actions' has 12", 1),
        ({"observations": np.ones(13)}, "'observations' has 13 rows", 1),
        ({"terminals": np.full(12, 0.5)}, "holds 0.5", 1),
        ({"episode": np.arange(12) % 2}, "interleaved", 1),
        ({key: value[:0] for key, value in flat().items()}, "holds no steps", 1),
        ({"rewards": np.where(np.arange(12) == 5, np.nan, 1)}, "f#1: field 'rewards' is NaN", 3),
    ],
)
def test_arrays_that_do_not_fit_are_refused(tmp_path, changes, cause, status):
    assert cause in refusal(hdf5(tmp_path / "f", flat(**changes)), status=status)


def test_a_large_flat_file_is_read_an_episode_at_a_time(tmp_path):
    from rlkit_converters import d4rl
    from rlkit_converters import npz as npz_converter
    from rlkit_data.converter import ReadOptions

    rows = np.arange(4000)
    arrays = {"obs": np.zeros((4000, 4096), "f4"), "actions": rows % 3, "dones": rows % 50 == 49}
    for converter, save in ((d4rl, hdf5), (npz_converter, npz)):
        path = save(tmp_path / "f", arrays)
        tracemalloc.start()
        count = sum(hasattr(item, "num_steps") for item in converter.read(path, ReadOptions()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 80 and peak < arrays["obs"].nbytes / 8


@pytest.mark.parametrize("tuples", [False, True])
def test_a_dump_of_d3rlpy(tmp_path, tuples):
    from d3rlpy.dataset import MDPDataset

    arrays = {key: np.concatenate([value] * 4) for key, value in flat(timeouts=joined("truncations")).items()}
    states = [arrays["observations"], arrays["observations"][:, :2]] if tuples else arrays["observations"]
    buffer = MDPDataset(states, *(arrays[key] for key in ("actions", "rewards", "terminals", "timeouts")))
    with (tmp_path / "f").open("w+b") as file:
        buffer.dump(file)
    dataset = converted(tmp_path / "f")
    assert dataset.episodes["length"].to_list() == [*LENGTHS] * 4
    if tuples:
        assert_same(dataset.column("states"), {"0": states[0], "1": states[1]})
    else:
        assert_played(dataset[9:], finals=False)
    with h5py.File(tmp_path / "f", "a") as file:
        file["num_episodes"][()] = 10**15
    assert "claims 1000000000000000 episodes" in refusal(tmp_path / "f")


def test_robomimic(tmp_path):
    with h5py.File(tmp_path / "f", "w") as file:
        for name, played in zip(("demo_1", "demo_2", "demo_10"), PLAYED, strict=True):
            states, demo = played["all_states"], file.create_group(f"data/{name}")
            demo.update(
                {"obs/eef": states[:-1], "next_obs/eef": states[1:], "states": np.ones(len(states) - 1)}
            )
            demo.update(actions=played["actions"] / 2, rewards=played["rewards"])
            demo["dones"] = (np.arange(len(states) - 1) >= 2) * played["terminations"][-1].astype(int)
            demo.attrs.update(num_samples=len(states) - 1, model_file="<mujoco/>")
        file["data"].attrs.update(total=12, env_args='{"env_name": "Lift"}')
        file.update({"mask/train": np.array([b"demo_1", b"demo_10"]), "mask/valid": np.array([b"demo_2"])})
    dataset = converted(tmp_path / "f")
    rows = [(4, True, "train"), (3, False, "valid"), (5, False, "train")]
    assert dataset.episodes.select("length", "terminated", "split").rows() == rows
    first = dataset[0]
    assert_same(first.final_state, {"eef": PLAYED[0]["all_states"][-1]})
    assert (first["dones"].tolist(), first["source_dones"].tolist()) == ([0, 0, 0, 1], [0, 0, 1, 1])
    assert first["simulator_states"].shape == (4,) and "Lift" in first.metadata["env_args"]


def test_an_expert_file_of_stable_baselines(tmp_path):
    returns = np.array([played["rewards"].sum() for played in PLAYED])
    arrays = {"obs": flat()["observations"], "actions": joined("actions")[:, None], "episode_starts": STARTS}
    arrays |= {"rewards": joined("rewards"), "episode_returns": returns}
    assert "differs" not in cli("convert", npz(tmp_path / "f", arrays), "-o", tmp_path / "d").stderr
    assert_played(load_dataset(tmp_path / "d"), finals=False, terminated=[False] * 3)
    wrong = npz(tmp_path / "g", arrays | {"episode_returns": returns + 1})
    assert "'episode_returns' differs" in cli("convert", wrong, "-o", tmp_path / "e").stderr
    assert "image files" in refusal(npz(tmp_path / "h", arrays | {"obs": np.array(["0.jpg"] * 12)}))


def test_an_expert_file_of_imitation(tmp_path):
    arrays = {"obs": joined("all_states"), "acts": joined("actions"), "rews": joined("rewards")}
    arrays |= {"indices": [4, 7], "terminal": [True, False, True], "infos": np.array([{}] * 12)}
    assert_played(converted(npz(tmp_path / "f", arrays)), terminated=arrays["terminal"])
    one = {"obs": np.ones((2, 3)), "acts": [1], "indices": np.zeros(0), "terminal": [True]}
    assert converted(npz(tmp_path / "g", one)).episodes.select("length", "terminated").rows() == [(1, True)]
    assert "'indices' does not rise" in refusal(npz(tmp_path / "h", arrays | {"indices": [7, 4]}))


def test_an_npz_for_each_episode_or_with_an_axis_of_episodes(tmp_path):
    (tmp_path / "in").mkdir()
    for number, played in enumerate(PLAYED):
        arrays = {"obs": played["all_states"], "action": played["actions"], "reward": played["rewards"]}
        npz(
            tmp_path / f"in/{number}.npz", arrays | {"terminated": played["terminations"][-1], "seed": number}
        )
    dataset = converted(tmp_path / "in")
    assert_played(dataset)
    assert dataset.episodes["seed"].to_list() == [0, 1, 2]
    states = np.arange(24.0).reshape(2, 4, 3)
    batched = converted(
        npz(tmp_path / "f", {"obs": states, "acts": np.eye(2, 3, dtype=int), "rews": np.eye(2, 3)})
    )
    assert_same([batched[1]["states"], batched[1].final_state], [states[1, :3], states[1, 3]])
    assert batched.schema.action_space == Discrete(2, inferred=True)


@pytest.mark.parametrize("plural", ["", "s"])
def test_a_pickled_list_of_paths(tmp_path, plural):
    paths = [
        {
            f"observation{plural}": played["all_states"][:-1],
            f"next_observation{plural}": played["all_states"][1:],
            f"action{plural}": played["actions"],
            f"reward{plural}": played["rewards"][:, None],
            f"terminal{plural}": played["terminations"][:, None],
        }
        for played in PLAYED
    ]
    assert_played(converted(dump(tmp_path / "f", paths)))


def _virtual(file, other):
    layout = h5py.VirtualLayout((12,), "f4")
    layout[:] = h5py.VirtualSource(other, "rewards", (12,))
    file.create_virtual_dataset("extra", layout)


HOSTILE = {
    "absurd": lambda file, _: file.create_dataset("extra", (12, 10**6, 10**6), "f4", chunks=(1, 8, 8)),
    "none was written": lambda file, _: file.create_dataset("extra", (12, 10**6), "f4"),
    "a link to another file": lambda file, other: file.update(extra=h5py.ExternalLink(other, "/")),
    "link to another file": lambda file, other: file.update(
        a=h5py.SoftLink("/z/rewards"), z=h5py.ExternalLink(other, "/")
    ),
    "from other files": _virtual,
    "data from other files": lambda f, other: f.create_dataset(
        "extra", (12,), "u1", external=[(other, 0, 12)]
    ),
    "contain one another": lambda file, _: file.update(extra=file["/"]),
    "or contain one another": lambda file, _: file.update(extra=h5py.SoftLink("/extra")),
}


@pytest.mark.parametrize("cause", HOSTILE)
def test_an_hdf5_file_cannot_claim_what_it_does_not_hold(tmp_path, cause):
    other = hdf5(tmp_path / "other", flat())
    with h5py.File(hdf5(tmp_path / "f", flat()), "a") as file:
        HOSTILE[cause](file, str(other))
    assert cause in refusal(tmp_path / "f")


@pytest.mark.parametrize(("shape", "cause"), [((10**12, 4), "absurd"), ((10**6, 4), "more values than")])
def test_an_npy_header_cannot_claim_what_it_does_not_hold(tmp_path, shape, cause):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(npz(tmp_path / "f", flat(observations=None)), "a") as archive:
        archive.writestr("observations.npy", header.getvalue())
    assert cause in refusal(tmp_path / "f")


def test_a_zip_bomb_is_not_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("rlkit_converters.reading.limits.ALWAYS_ALLOWED", 1 << 20)
    path = npz(tmp_path / "f", {"obs": np.zeros((4, 1 << 22), "u1"), "actions": np.zeros(4)})
    assert "absurd" in refusal(path)


@pytest.mark.parametrize(("save", "suffix"), [(hdf5, ".h5"), (npz, ".npz")])
def test_cut_or_damaged_files_never_crash_a_run(tmp_path, save, suffix):
    (tmp_path / "in").mkdir()
    original, rng = save(tmp_path / f"in/0{suffix}", flat()).read_bytes(), np.random.default_rng(0)
    (tmp_path / f"in/cut{suffix}").write_bytes(original[:-200])
    for number in range(1, 40):
        data = bytearray(original)
        data[rng.integers(min(len(data), 2000))] ^= 1 << rng.integers(8)
        (tmp_path / f"in/{number}{suffix}").write_bytes(data)
    report = convert(tmp_path / "in", tmp_path / "d", workers=1)
    reasons = {entry.source.split("#")[0]: entry.reason for entry in report.rejected}
    assert "cut off" in reasons[f"cut{suffix}"]
    assert len(reasons.keys() | set(load_dataset(tmp_path / "d").episodes["source"])) == 41
