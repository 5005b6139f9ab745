"""What becomes of each key of a source. Nothing is dropped, and every renaming is reported."""

import numpy as np
import pytest

from rlkit_data import load_dataset
from tests.episodes import assert_same, dump
from tests.running import cli

STATES = np.arange(8, dtype=np.float32).reshape(4, 2)
BASE = {"states": STATES[:3], "actions": [0, 1, 2], "rewards": [0.0, 1.0, 0.5], "dones": [0, 0, 1]}


@pytest.fixture
def converted(tmp_path):
    def run(record, *flags):
        messages = cli("convert", dump(tmp_path / "e.pkl", record), "-o", tmp_path / "d", *flags).stderr
        return load_dataset(tmp_path / "d")[0], messages

    return run


def test_common_names_are_understood_and_reported(converted):
    flags = {"terminals": [0, 0, 0], "timeouts": [0, 0, 1]}
    episode, messages = converted({"Obs": STATES[:3], "action": [0, 1, 2], "reward": [0, 1, 2], **flags})
    assert_same(episode["states"], STATES[:3])
    assert_same(episode["rewards"], np.arange(3.0))
    assert episode["truncations"].tolist() == [False, False, True] and not episode["terminations"].any()
    assert "renamed 'Obs' to 'states'" in messages and "renamed 'timeouts' to 'truncations'" in messages


def test_map_renames_swaps_and_drops(converted):
    record = BASE | {"raw": [1.0, 2.0, 3.0], "debug": "x"}
    maps = ["rewards=returns", "raw=rewards", "debug=", "typo=states"]
    episode, messages = converted(record, *(f"--map={pair}" for pair in maps))
    assert (episode["rewards"].tolist(), episode["returns"].tolist()) == (record["raw"], record["rewards"])
    assert "debug" not in episode.metadata and "dropped 'debug'" in messages
    assert "--map typo= changed nothing" in messages and messages.count("changed nothing") == 1


def test_a_key_that_is_not_understood_gets_the_advice_to_map_it(tmp_path):
    source = dump(tmp_path / "e.pkl", {"boards": STATES, "actions": [0] * 4})
    assert "--map KEY=states" in cli("convert", source, "-o", tmp_path / "d", status=1).stderr
    cli("convert", source, "-o", tmp_path / "d", "--map", "boards", status=2)
    messages = cli("convert", source, "-o", tmp_path / "d", "--map", "boards=states").stderr
    assert "found no rewards" in messages and "found no end flags" in messages


def test_the_standard_name_wins_and_the_other_stays(converted):
    episode, _ = converted(BASE | {"obs": STATES[1:], "reward": 1.5, "done": "yes"})
    assert_same([episode["states"], episode["obs"]], [STATES[:3], STATES[1:]])
    assert (episode.metadata["reward"], episode.metadata["done"]) == (1.5, "yes")


def test_extra_keys_become_fields_or_metadata(converted):
    steps = {"values": np.ones(3, np.float16), "infos": [{"a": 1}, {}, None], "q": {"left": np.zeros(3)}}
    whole = {"seed": 7, "params": {"gamma": 0.9}, "goal": np.ones(2), "name": "abc", 5: {0: [1, 2, 3]}}
    episode, messages = converted(BASE | steps | whole | {"source": "sim"})
    assert_same({name: episode[name] for name in steps}, steps)
    assert_same(episode.metadata, {"source": "e.pkl", **whole, "source_source": "sim"})
    assert "kept 'goal' as metadata" in messages


def test_names_of_batch_keys_make_way(converted):
    episode, messages = converted(
        BASE | {"masks": np.eye(3), "step": [5, 6, 7], "discounts": [1.0] * 3, "episode": 4}
    )
    assert_same(episode["action_masks"], np.eye(3, dtype=bool))
    assert episode["source_step"].tolist() == [5, 6, 7] and episode.metadata["episode"] == 4
    assert "'masks' to 'action_masks'" in messages and "'discounts' to 'source_discounts'" in messages


def test_masks_with_one_column_are_not_action_masks(converted):
    episode, _ = converted(BASE | {"masks": np.ones((3, 1))})
    assert "source_masks" in episode and "action_masks" not in episode


def test_one_more_state_is_the_final_state(converted):
    episode, _ = converted(BASE | {"states": STATES, "game_states": list("abcd")})
    assert_same([episode["states"], episode.final_state], [STATES[:3], STATES[3]])
    assert (episode["game_states"], episode.metadata["final_game_states"]) == (list("abc"), "d")


def test_next_states_that_repeat_the_states_become_the_final_state(converted):
    episode, _ = converted(BASE | {"next_observations": STATES[1:]})
    assert_same(episode.final_state, STATES[3])
    assert "source_next_states" not in episode


def test_next_states_that_differ_are_kept(converted):
    episode, messages = converted(BASE | {"next_obs": -STATES[1:]})
    assert_same(episode["source_next_states"], -STATES[1:])
    assert episode.final_state is None and "give no final state" in messages


def test_a_list_of_dict_states(converted):
    episode, _ = converted(BASE | {"states": [{"xy": row, "more": {"n": n}} for n, row in enumerate(STATES)]})
    assert_same(episode["states"], {"xy": STATES[:3], "more": {"n": np.arange(3)}})
    assert episode.final_state["more"]["n"] == 3


@pytest.mark.parametrize(
    ("ends", "flags", "terminated"),
    [
        ({"dones": [0, 0, 1]}, [], True),
        ({"dones": [0, 0, 0]}, [], False),
        ({"dones": [0, 0, 1]}, ["--time-limit", 3], False),
        ({"dones": [0, 0, 1]}, ["--time-limit", 4], True),
        ({"dones": [0, 0, 1], "truncated": [0, 0, 1]}, [], False),
        ({"dones": [0, 0, 1], "terminated": [0, 0, 0]}, [], False),
        ({"dones": [0, 0, 1], "truncated": True}, [], False),
        ({"dones": None, "terminated": True}, [], True),
    ],
)
def test_how_an_episode_ends(converted, ends, flags, terminated):
    episode, _ = converted(BASE | ends, *flags)
    assert episode["terminations"].tolist() == [False, False, terminated]
    assert episode["truncations"].tolist() == [False, False, not terminated]


def test_lists_of_varying_length_stay_lists_even_where_they_are_even(tmp_path):
    moves = [[[0, 1]] * 3, [[0], [1, 2], []], [[2]] * 3]
    for number, legal in enumerate(moves):
        dump(tmp_path / f"in/{number}.pkl", BASE | {"legal": legal})
    cli("convert", tmp_path / "in", "-o", tmp_path / "d")
    assert [episode["legal"] for episode in load_dataset(tmp_path / "d")] == moves
