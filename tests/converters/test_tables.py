"""Tables of steps: CSV, JSON Lines, Parquet, Arrow and saved Hugging Face datasets."""

import gzip
import json

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rlkit_converters.reading.containers.tables import ipc
from rlkit_data import convert, load_dataset
from rlkit_data.errors import FormatError
from rlkit_schemas import Discrete
from tests.converters.played import LENGTHS, PLAYED, assert_played, converted, flat, joined, refusal
from tests.episodes import assert_same, write_pickles
from tests.running import cli

NESTED = pl.DataFrame(
    {"episode": np.repeat([0, 1, 2], LENGTHS), "step": np.concatenate([np.arange(n) for n in LENGTHS])}
    | flat(timeouts=joined("truncations"))
)
WIDE = NESTED.select(
    pl.exclude("observations", "next_observations"),
    *(pl.col("observations").arr.get(n).alias(f"obs_{n}") for n in range(12)),
    *(pl.col("next_observations").arr.get(n).alias(f"next_obs_{n}") for n in range(12)),
)
SAVE = {
    "csv": lambda table, path: table.write_csv(path),
    "jsonl": lambda table, path: table.write_ndjson(path),
    "parquet": lambda table, path: pq.write_table(table.to_arrow(), path, row_group_size=5),
    "arrow": lambda table, path: table.write_ipc(path, compression="zstd"),
    "arrow stream": lambda table, path: table.write_ipc_stream(path),
}


def with_final_rows(table):
    """The final state in a row of its own, which has no action."""
    last = table.filter(pl.col("terminals") | pl.col("timeouts"))
    finals = last.select(
        "episode", pl.col("step") + 1, *(pl.col(f"next_obs_{n}").alias(f"obs_{n}") for n in range(12))
    )
    return pl.concat([table.drop("^next.*$"), finals], how="diagonal").sort("episode", "step")


FORMS = {
    "plain": WIDE,
    "interleaved": WIDE.sort("step", "episode", descending=[False, True]),
    "shuffled, with named episodes": WIDE.with_columns(
        episode=pl.format("run{}", pl.col("episode") + 9)
    ).sample(fraction=1, shuffle=True, seed=0),
    "interleaved, without steps": WIDE.sort("step", "episode").drop("step"),
    "other case and order": WIDE[:, ::-1].rename(lambda name: name.replace("_", " ").title()),
    "flags alone": WIDE.drop("episode", "step"),
    "steps that start again": WIDE.drop("episode", "timeouts"),
    "empty cells for false": WIDE.with_columns(pl.when("terminals").then(1).alias("terminals")),
    "final rows": with_final_rows(WIDE),
    "final rows and flags alone": with_final_rows(WIDE).drop("episode", "step"),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that episodes span blocks."""
    monkeypatch.setattr("rlkit_data.delimited.table._BATCH_CELLS", 140)
    monkeypatch.setattr("rlkit_converters.jsonl._BLOCK_CHARACTERS", 2000)
    monkeypatch.setattr("rlkit_converters.reading.containers.tables.parquet_files._FRAME_BYTES", 400)


def saved(tmp_path, table, kind="csv"):
    SAVE[kind](table, tmp_path / "f")
    return tmp_path / "f"


def written(tmp_path, text, name="f.csv"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_episodes(tmp_path, form, kind):
    dataset = converted(saved(tmp_path, FORMS[form], kind))
    assert_played(dataset, floats=np.float32 if kind == "parquet" else float)
    assert len(dataset.schema.fields) == 7


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "arrow", "arrow stream"])
def test_vectors_and_episodes_in_cells(tmp_path, kind):
    floats = float if kind == "jsonl" else np.float32
    assert_played(converted(saved(tmp_path, NESTED, kind)), floats=floats)
    by_episode = NESTED.group_by("episode", maintain_order=True).agg(pl.exclude("step"))
    assert_played(converted(saved(tmp_path, by_episode, kind)), floats=floats)


def test_a_spreadsheet_of_another_country(tmp_path):
    text = (
        "Messung 7\n\n" + WIDE.write_csv(separator=";").replace(".", ",").replace("\n", ";\r\n;;\r\n").upper()
    )
    (tmp_path / "f.txt").write_bytes(gzip.compress(text.encode("utf-16")))
    assert_played(converted(tmp_path / "f.txt"), floats=float)


@pytest.mark.parametrize("spell", [lambda row: str(row.tolist()), str, lambda row: str((*row.tolist(),))])
def test_vectors_printed_into_csv_cells(tmp_path, spell):
    columns = [pl.Series(n, list(map(spell, flat()[n]))) for n in ("observations", "next_observations")]
    assert_played(converted(saved(tmp_path, NESTED.with_columns(columns))), floats=float)


@pytest.mark.parametrize(
    "states",
    [["x,y=states"], ["X=states", "y=states"], ["[xy]*=observations"]],
    ids=["list", "twice", "pattern"],
)
def test_map_names_columns(tmp_path, states):
    path = written(tmp_path, "run,x,y,u,gain,over,junk\nb,1,2,0,1,0,z\na,5,6,1,1,1,z\nb,3,4.5,1.0,2,0,z\n")
    assert "keys: run, x, y" in refusal(path)
    flags = [*states, "run=episode", "u=actions", "gain=rewards", "over=terminations", "junk="]
    assert "warning" not in cli("convert", path, "-o", tmp_path / "d", *(f"--map={f}" for f in flags)).stderr
    dataset = load_dataset(tmp_path / "d")
    assert dataset.episodes.select("metadata_episode", "return", "terminated").rows() == [
        ("b", 3, 0),
        ("a", 1, 1),
    ]
    assert dataset[0]["states"].tolist() == [[1, 2], [3, 4.5]] and "junk" not in dataset[0]
    assert dataset.schema.fields["states"].feature_names == ("x", "y")
    assert dataset.schema.action_space == Discrete(2, inferred=True)


def test_map_takes_stems_headerless_files_and_episodes_named_by_two_columns(tmp_path):
    path = written(tmp_path, "env,ep,sensor10,sensor9,a\n0,0,1,2,0\n1,0,3,4,0\n0,0,5,6,1\n")
    for pattern in ("sensor", "sensor*"):
        dataset = converted(path, renames={pattern: "states", "env,ep": "episode"})
        assert [episode["states"].tolist() for episode in dataset] == [[[2, 1], [6, 5]], [[4, 3]]]
    path = written(tmp_path, "0.5,1\n1.5,0\n")
    assert "no header" in refusal(path)
    assert converted(path, renames={"column_1": "states", "column_2": "actions"}).num_steps == 2


def test_further_columns_keep_one_type_in_all_episodes(tmp_path):
    steps = [
        {"ep": 0, "obs": {"x": [0, 0]}, "action": 0, "lives": 3, "seen": [1], "mask_0": 1, "mask_1": 0},
        {"ep": 1, "obs": {"x": [0, 0.5]}, "action": 1, "seen": [], "note": "é", "mask_0": 1, "mask_1": 1},
        {"ep": 1, "obs": {"x": [1, 1]}, "action": 0, "lives": 2, "seen": [2], "mask_0": 1, "mask_1": 1},
    ]
    steps[2] |= {"final_observation": {"x": [2, 2]}, "terminated": True, "game_state": {"turn": [1, "a"]}}
    first, second = converted(written(tmp_path, "\n".join(map(json.dumps, steps)), "f"))
    assert_same([first["states"], second.final_state], [{"x": np.zeros((1, 2))}, {"x": np.full(2, 2.0)}])
    assert_same([first["lives"], second["lives"]], [np.array([3.0]), np.array([np.nan, 2])])
    assert (first["seen"], second["seen"], second["note"]) == ([[1]], [[], [2]], ["é", None])
    assert first["action_masks"].tolist() == [[True, False]] and second["terminations"].tolist() == [0, 1]
    assert second["game_states"] == [None, {"turn": [1, "a"]}]


def test_named_parts_of_a_state_become_a_dict_if_one_is_an_array(tmp_path):
    columns = {
        "observation.state": np.ones((2, 3), "f4"),
        "observation.force": [1, 2],
        "action": np.ones((2, 2)),
    }
    table = pl.DataFrame(columns | {"episode_index": [0, 0], "frame_index": [0, 1], "next.reward": [1, 2]})
    (episode,) = converted(saved(tmp_path, table, "parquet"))
    assert_same(episode["states"], {"state": np.ones((2, 3), "f4"), "force": np.array([1, 2])})
    assert episode["rewards"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0,0,1,,0,1\n", "f.csv#0: line 2 has no value for 'obs_1'"),
        ("0,0,1,2,,1\n0,1,1,2,0,1\n", "line 2 has no value for 'action'"),
        ("0,0,1,2,0,n/a\n", "line 2 has no value for 'reward'"),
        ("0,0,1,2,0,1\n0,1,1,2,,1\n", "line 3 has a reward but no action"),
        ("0,0,1,2,0,1\n0,0,1,2,0,1\n", "lines 2 and 3 follow each other as steps 0 and 0"),
        ("0,0,1,2,0,1\n0,1,1,2,0,1\n0,3,1,2,0,1\n", "as steps 1 and 3. Restore the missing rows"),
        (",0,1,2,0,1\n", "line 2 has no 'episode'"),
        ("0,0,#DIV/0!,2,0,1\n", "line 2, column 'obs_0': '#DIV/0!' is not a number"),
        ("0,0,1,2,0,nan\n", "NaN or infinite"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, rows, cause):
    good = "".join(f"1,{step},1,2,0,1\n" for step in range(3))
    path = written(tmp_path, f"episode,step,obs_0,obs_1,action,reward\n{rows}{good}")
    assert cause in refusal(path, "--strict")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("obs,action,reward\n", "holds no steps"),
        ("obs,action,reward,reward\n1,0,1,2\n", "two columns are named 'reward'"),
        ("obs,action,Reward,REWARD\n1,0,1,2\n", "both mean 'rewards'"),
        ("obs,action,reward\n1,left,1\n", "line 2, column 'action': 'left' is not a number"),
        ("obs,action,reward\n[1 ... 2],0,1\n", "was shortened"),
        ("obs,action,reward\n1,0,\n", "column 'reward' has no values"),
        ('{"obs": 1, "action": 0}\n{"obs": 1,\n{"obs": 1, "action": 0}\n', "line 2 is not JSON"),
        ('{"obs": 1, "action": 0}\n' + '{"a":' * 10**5 + "\n", "line 2 is not JSON"),
        ('[{"obs": 1, "action": 0}]', "line 1 starts a JSON list"),
        ('{"obs": [1], "action": 0}\n{"obs": [null], "action": 0}\n', "line 2: 'states' is not all numbers"),
        ('{"obs": [1], "action": 0}\n{"obs": [1, 2], "action": 0}\n', "line 2: 'states' has the shape (2,)"),
        ('{"obs": 1, "action": 0}\n{"obs": 1, "act', "the last line is cut off"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, cause):
    assert cause in refusal(written(tmp_path, text, "f.jsonl" if text[0] in "{[" else "f.csv"), "--strict")


def test_tables_that_are_not_steps_stay_strays(tmp_path):
    source = write_pickles(tmp_path / "in", 2)
    written(source, "epoch,loss\n1,0.5\n", "progress.csv")
    written(source, '{"obs": "pixels", "action": "discrete"}', "settings.json")
    written(source, "state action\nare named here\n", "notes.txt")
    report = convert(source, tmp_path / "d")
    assert (report.ignored, report.rejected) == (["notes.txt", "progress.csv", "settings.json"], [])


def test_saved_hugging_face_datasets(tmp_path):
    import datasets
    from PIL import Image

    steps = datasets.Dataset(NESTED.to_arrow())
    steps.save_to_disk(tmp_path / "steps", num_shards=4)
    assert_played(converted(tmp_path / "steps"))
    demonstrations = {
        "obs": [played["all_states"] for played in PLAYED],
        "acts": [played["actions"] for played in PLAYED],
        "infos": [["{}"] * length for length in LENGTHS],
        "terminal": [True, False, False],
    }
    with_rewards = demonstrations | {"rews": [played["rewards"] for played in PLAYED]}
    splits = {"a": datasets.Dataset.from_dict(with_rewards), "b": datasets.Dataset.from_dict(demonstrations)}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "imitation")
    dataset = converted(tmp_path / "imitation")
    assert_played(dataset.filter(source="a"))
    assert dataset.filter(source="b").episodes["length"].to_list() == [*LENGTHS]

    frames = np.arange(2 * 4 * 5 * 3, dtype=np.uint8).reshape(2, 4, 5, 3)
    kinds = {
        "obs": datasets.Image(),
        "grid": datasets.Array2D((5, 3), "uint8"),
        "action": datasets.ClassLabel(2),
    }
    columns = {"obs": list(map(Image.fromarray, frames)), "grid": frames[:, 0], "action": [0, 1]}
    datasets.Dataset.from_dict(columns, datasets.Features(kinds)).save_to_disk(tmp_path / "images")
    (episode,) = converted(tmp_path / "images")
    assert_same([episode["states"], episode["grid"]], [frames, frames[:, 0]])
    next((tmp_path / "steps").glob("data-00002*")).unlink()
    assert "data-00002-of-00004.arrow, which is not in the folder" in refusal(tmp_path / "steps")


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def test_a_parquet_footer_cannot_claim_absurd_rows(tmp_path):
    pq.write_table(pa.table({"obs": np.zeros(777), "action": np.zeros(777)}), tmp_path / "f")
    data = (tmp_path / "f").read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = data[start:-8].replace(_varint(2 * 777), _varint(2 * 10**12))
    (tmp_path / "f").write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    assert "1,000,000,000,000 rows claims 16 TB, which is absurd" in refusal(tmp_path / "f")


@pytest.mark.parametrize(("compression", "claim"), [(None, 777), ("zstd", 777 * 8)])
def test_an_arrow_batch_cannot_claim_absurd_sizes(tmp_path, compression, claim):
    table = pa.table({"obs": np.zeros(777), "action": np.zeros(777)})
    with pa.ipc.new_file(
        tmp_path / "f", table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
    ) as f:
        f.write_table(table)
    data = (tmp_path / "f").read_bytes()
    (tmp_path / "f").write_bytes(data.replace(claim.to_bytes(8, "little"), (10**12).to_bytes(8, "little")))
    assert "absurd" in refusal(tmp_path / "f")


@pytest.mark.parametrize("header", ["obs_0,obs_1", "obs_x,obs_y"])
def test_a_file_that_happens_to_hold_whole_numbers_joins_the_others(tmp_path, header):
    (tmp_path / "in").mkdir()
    for name, row in (("0.csv", "1,2"), ("1.csv", "1.5,2")):
        written(tmp_path / "in", f"{header},action\n{row},0\n", name)
    assert_same(converted(tmp_path / "in").column("states"), np.array([[1, 2], [1.5, 2]]))


def test_a_t_with_fractions_does_not_order_the_rows(tmp_path):
    (episode,) = converted(written(tmp_path, "T,obs,action\n20.5,1,0\n19.5,2,0\n"))
    assert (episode["states"].tolist(), episode["T"].tolist()) == ([1, 2], [20.5, 19.5])


def test_a_misspelt_column_in_a_list_is_not_passed_over(tmp_path):
    assert "no column 'z'" in refusal(written(tmp_path, "x,y,action\n1,2,0\n"), "--map", "x,z=states")


@pytest.mark.parametrize("compression", ["zstd", "lz4"])
def test_a_compressed_arrow_stream_is_measured_before_it_is_unpacked(tmp_path, monkeypatch, compression):
    table = pa.table({"obs": np.zeros(50_000), "action": np.zeros(50_000)})
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(tmp_path / "f", table.schema, options=options) as stream:
        stream.write_table(table)
    monkeypatch.setattr("rlkit_converters.reading.limits.MAX_PIECE_BYTES", 700_000)
    with pytest.raises(FormatError, match=r"a batch of rows would take 80\d kB at once"):
        next(ipc.read_frames(tmp_path / "f"))


def test_a_list_cannot_claim_absurdly_many_nulls(tmp_path):
    nulls = pa.Array.from_buffers(pa.null(), 10**12, [None])
    table = pa.table({"obs": pa.LargeListArray.from_arrays([0, 10**12], nulls), "action": [0]})
    with pa.ipc.new_file(tmp_path / "f", table.schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as f:
        f.write_table(table)
    assert "absurd" in refusal(tmp_path / "f")


@pytest.mark.parametrize("kind", ["parquet", "arrow", "arrow stream"])
def test_a_table_that_is_cut_off_is_refused(tmp_path, kind):
    path = saved(tmp_path, NESTED, kind)
    path.write_bytes(path.read_bytes()[:-200])
    assert "cut off" in refusal(path)
