"""Random episodes, written in each layout and in each container that can hold it, are read back the same."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.converters.layouts.walks import Walk, assert_read, rows, save, walks, without

NESTED = ("pkl", "pt", "h5")
ARRAYS = (*NESTED, "lists.pkl", "npz", "npy")
ALL = (*ARRAYS, "csv", "jsonl", "parquet", "arrow")
LAYOUTS = {}


def layout(containers, **options):
    """The function makes the columns from the episodes, and says what of the episodes they still hold."""
    return lambda write: LAYOUTS.setdefault(write.__name__, (write, containers, options))[0]


def even(episodes):
    length = min(map(len, episodes))
    return [
        Walk(w.states[: length + 1], w.actions[:length], w.rewards[:length], w.terminated) for w in episodes
    ]


def with_spare_row(episodes, action, reward, blank=0):
    """T + 1 rows an episode. The blank action and the blank reward are each "first" or "last"."""

    def padded(values, where):
        spare = np.full_like(values[:1], blank, np.result_type(values, blank))
        return np.concatenate([spare, values] if where == "first" else [values, spare])

    def column(of):
        return np.concatenate([of(walk, np.arange(len(walk) + 1)) for walk in episodes])

    return {
        "obs": column(lambda walk, _: walk.states),
        "action": column(lambda walk, _: padded(walk.actions, action)),
        "reward": column(lambda walk, _: padded(walk.rewards, reward)),
        "is_first": column(lambda _, row: row == 0),
        "is_last": column(lambda walk, row: row == len(walk)),
        "is_terminal": column(lambda walk, row: (row == len(walk)) & walk.terminated),
    }


def as_ring(columns, position, unused):
    """Either full, with its oldest row at `position`, or followed by `unused` rows of zeros."""
    if unused:
        return {k: np.concatenate([v, np.zeros((unused, *v.shape[1:]), v.dtype)]) for k, v in columns.items()}
    return {name: np.roll(column, position, axis=0) for name, column in columns.items()}


def as_streams(episodes):
    """The same number of rows in each of two or three streams, of which the last episodes are cut short."""
    count = 2 + len(episodes) % 2
    streams = [episodes[start::count] for start in range(count)]
    length = min(sum(map(len, stream)) for stream in streams)
    kept = []
    for stream in streams:
        for walk, start in zip(stream, np.cumsum([0, *map(len, stream)]), strict=False):
            if (left := min(length - start, len(walk))) > 0:
                ended = walk.terminated and left == len(walk)
                kept.append(Walk(walk.states[: left + 1], walk.actions[:left], walk.rewards[:left], ended))
    return [{name: column[:length] for name, column in rows(stream).items()} for stream in streams], kept


def stacked(streams, axis):
    return {name: np.stack([stream[name] for stream in streams], axis) for name in streams[0]}


@layout(ALL)
def flags(episodes, _):
    return without(rows(episodes), "next_obs"), [walk.without_final() for walk in episodes]


@layout(ALL)
def a_missing_time_out(episodes, _):
    columns = rows(episodes)
    return columns | {"truncated": np.zeros_like(columns["truncated"])}, episodes


@layout(ALL)
def next_states_alone(episodes, _):
    return without(rows(episodes), "terminated", "truncated"), [walk.truncated() for walk in episodes]


@layout(ALL)
def not_done(episodes, _):
    columns = rows(episodes)
    return without(columns, "terminated", "truncated") | {"not_done": 1.0 - columns["terminated"]}, episodes


@layout(ALL)
def interleaved_ids(episodes, _):
    order = np.argsort(np.concatenate([np.arange(len(walk)) for walk in episodes]), kind="stable")
    columns = rows(episodes) | {"episode_id": np.repeat(np.arange(len(episodes)), list(map(len, episodes)))}
    return {name: column[order] for name, column in columns.items()}, episodes


@layout(ALL)
def a_step_counter(episodes, _):
    columns = without(rows(episodes), "next_obs", "terminated", "truncated")
    steps = np.concatenate([np.arange(len(walk)) for walk in episodes])
    return columns | {"timestep": steps}, [walk.without_final().truncated() for walk in episodes]


@layout(ALL)
def shuffled_samples(episodes, rng):
    columns = rows(episodes)
    steps = range(len(columns["obs"]))
    singles = [
        Walk(
            np.stack([columns["obs"][t], columns["next_obs"][t]]),
            columns["action"][[t]],
            columns["reward"][[t]],
            columns["terminated"][t],
        )
        for t in steps
    ]
    return {name: column[::-1].copy() for name, column in columns.items()}, singles


@layout(ALL, time_limit="even")
def no_ends(episodes, _):
    episodes = [walk.unrewarded().truncated() for walk in even(episodes)]
    columns = rows(episodes)
    return {"obs": columns["obs"], "action": columns["action"]}, [walk.without_final() for walk in episodes]


@layout(ALL, doubt="--layout goal-flags")
def antmaze(episodes, _):
    episodes = [walk.truncated() for walk in episodes]
    at_goal = np.concatenate([np.isin(np.arange(len(walk)), (1, 2, 3)) for walk in episodes])
    return without(rows(episodes), "next_obs") | {"terminated": at_goal}, [
        w.without_final() for w in episodes
    ]


@layout(ALL, doubt="--layout ogbench")
def ogbench(episodes, _):
    episodes = [walk.unrewarded().truncated() for walk in even(episodes)]
    columns = with_spare_row(episodes, "last", "last", blank=1)
    extras = {"qpos": columns["obs"][:, 0], "qvel": columns["obs"][:, 1], "terminals": columns["is_last"]}
    return {"observations": columns["obs"], "actions": columns["action"]} | extras, episodes


@layout(ALL)
def d3rlpy_1_1(episodes, _):
    columns = rows(episodes)
    terminals = columns["terminated"] | np.roll(columns["terminated"], -1)
    ends = {"terminals": terminals, "episode_terminals": columns["terminated"] | columns["truncated"]}
    return without(columns, "next_obs", "terminated", "truncated") | ends, [
        w.without_final() for w in episodes
    ]


@layout(ARRAYS)
def d3rlpy_1_0(episodes, _):
    columns = with_spare_row(episodes, "last", "first")
    columns["action"][columns["is_last"]] = 3
    ends = {"terminals": columns["is_terminal"] * 1.0, "episode_terminals": columns["is_last"] * 1.0}
    return without(columns, "is_first", "is_last", "is_terminal") | ends | {
        "discrete_action": False
    }, episodes


@layout(ALL)
def dreamer_v2(episodes, _):
    return with_spare_row(episodes, "first", "first"), episodes


@layout(ALL, discrete=False)
def exorl(episodes, _):
    columns = with_spare_row(episodes, "first", "first")
    return without(columns, "is_first", "is_last", "is_terminal") | {
        "discount": 1.0 - columns["is_terminal"]
    }, episodes


@layout(ALL, discrete=False)
def a_first_row_of_nan(episodes, _):
    columns = with_spare_row(episodes, "first", "first", blank=np.nan)
    return without(columns, "is_first", "is_last"), episodes


@layout(ALL)
def dreamer_v3(episodes, _):
    columns = with_spare_row(episodes, "last", "first")
    return columns | {"stepid": np.arange(len(columns["obs"]))}, episodes


@layout(ALL, discrete=False)
def rlds(episodes, _):
    return with_spare_row(episodes, "last", "last"), episodes


@layout(ALL, layout="final-row")
def final_rows(episodes, _):
    return without(with_spare_row(episodes, "last", "last", blank=1), "is_first"), episodes


@layout(ALL)
def reset_rows(episodes, _):
    columns = with_spare_row(episodes, "last", "last")
    ends, terminals = (np.roll(columns[name], -1) for name in ("is_last", "is_terminal"))
    flags = {
        "terminated": terminals,
        "truncated": ends & ~terminals,
        "next_obs": np.roll(columns["obs"], -1, 0),
    }
    return without(columns, "is_first", "is_last", "is_terminal") | flags, episodes


@layout(ALL)
def auto_reset(episodes, _):
    columns = rows(episodes)
    return columns | {"next_obs": np.roll(columns["obs"], -1, 0)}, [walk.without_final() for walk in episodes]


@layout(ALL, layout="rounds")
def rounds(episodes, _):
    columns = without(rows(episodes), "next_obs", "terminated", "truncated")
    return columns, [
        Walk(*(column[[t]] for column in columns.values()), True) for t in range(len(columns["obs"]))
    ]


@layout(ARRAYS)
def lengths_beside_flat_rows(episodes, _):
    columns = without(rows(episodes), "next_obs", "terminated", "truncated")
    return columns | {"lengths": np.array(list(map(len, episodes)))}, [
        w.without_final().truncated() for w in episodes
    ]


@layout(ARRAYS)
def a_ring(episodes, rng):
    columns, unused = rows(episodes), rng.choice([0, 9])
    size = len(columns["obs"])
    position = size if unused else int(rng.integers(size))
    columns = without(columns, "next_obs") if (has_none := rng.integers(2)) else columns
    expected = [walk.without_final() for walk in episodes] if has_none else episodes
    return as_ring(columns, position, unused) | {"ptr": position, "size": size}, expected


@layout(ALL)
def an_array_made_too_long(episodes, _):
    return as_ring(rows(episodes), 0, unused=5), episodes


@layout(ARRAYS)
def episodes_by_time(episodes, _):
    episodes = [walk.unrewarded().truncated().without_final() for walk in even(episodes)]
    return {
        "obs": np.stack([w.states for w in episodes]),
        "action": np.stack([w.actions for w in episodes]),
    }, episodes


@layout(ARRAYS)
def padded(episodes, rng):
    longest = max(map(len, episodes)) + rng.integers(3)
    each = [as_ring(rows([walk]), 0, longest - len(walk)) for walk in episodes]
    columns = without(stacked(each, 0), "next_obs", "terminated", "truncated")
    lengths = {"lengths": np.array(list(map(len, episodes)))} if rng.integers(3) else {}
    if not lengths:
        columns["valid"] = columns["reward"] != 0
    return columns | lengths, [walk.without_final().truncated() for walk in episodes]


@layout(ARRAYS)
def stable_baselines(episodes, rng):
    streams, kept = as_streams(episodes)
    columns, unused = stacked(streams, 1), rng.choice([0, 9])
    position = len(columns["obs"]) if unused else int(rng.integers(len(columns["obs"])))
    ends = {
        "dones": (columns["terminated"] | columns["truncated"]) * 1.0,
        "timeouts": columns["truncated"] * 1.0,
    }
    columns = as_ring(without(columns, "terminated", "truncated") | ends, position, unused)
    return columns | {"pos": position, "full": not unused}, kept


@layout(NESTED)
def tianshou(episodes, rng):
    streams, kept = as_streams(episodes)
    size, unused = len(streams[0]["obs"]), rng.choice([0, 4])
    positions = np.full(len(streams), size) if unused else rng.integers(size, size=len(streams))
    rings = [as_ring(stream, position, unused) for stream, position in zip(streams, positions, strict=True)]
    names = {"action": "act", "reward": "rew", "next_obs": "obs_next"}
    meta = {names.get(name, name): np.concatenate([ring[name] for ring in rings]) for name in rings[0]}
    offsets = np.arange(len(rings)) * (size + unused)
    return {
        "_meta": meta,
        "_offset": offsets,
        "_lengths": np.full(len(rings), size),
        "last_index": offsets + (positions - 1) % size,
    }, kept


@layout(NESTED)
def torchrl(episodes, rng):
    streams, kept = as_streams(episodes)
    columns, kept = (stacked(streams, 0), kept) if rng.integers(2) else (rows(episodes), episodes)
    after = {name: columns[name][..., None] for name in ("reward", "terminated", "truncated")}
    after |= {"done": after["terminated"] | after["truncated"], "observation": columns["next_obs"]}
    never = dict.fromkeys(("done", "terminated", "truncated"), np.zeros_like(after["done"]))
    return {"observation": columns["obs"], "action": columns["action"], **never, "next": after}, kept


@pytest.mark.soak
@pytest.mark.parametrize(
    ("name", "container"), [(name, container) for name, (_, held, _) in LAYOUTS.items() for container in held]
)
@settings(max_examples=settings().max_examples // 25)
@given(st.integers(0, 2**32), st.lists(st.integers(6, 14), min_size=4, max_size=7), st.booleans())
def test_the_same_episodes_come_back(name, container, seed, lengths, discrete):
    write, _, options = LAYOUTS[name]
    options = dict(options)
    episodes = walks(seed, lengths, options.pop("discrete", discrete))
    if options.get("time_limit"):
        options["time_limit"] = min(lengths)
    columns, expected = write(episodes, np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as folder:
        assert_read(save(Path(folder), container, columns), expected, **options)
