"""Where the content cannot decide, a flag does. Logs that only resemble a layout stay as they are."""

import dataclasses

import numpy as np
import pytest

from tests.converters.layouts.test_round_trips import even, stacked, with_spare_row
from tests.converters.layouts.walks import Walk, assert_read, rows, save, walks, without
from tests.converters.played import converted, refusal
from tests.episodes import dump

EPISODES = walks(5, [9, 12, 10, 11])
EVEN = [walk.truncated().without_final() for walk in even(EPISODES)]


def bare(episodes):
    return {
        name: np.concatenate([getattr(walk, key) for walk in episodes])
        for name, key in (("obs", "states"), ("action", "actions"))
    }


@pytest.mark.parametrize("container", ["pkl", "npz", "csv"])
def test_joined_rollouts_without_ends_name_their_time_limit(tmp_path, container):
    columns = bare(EVEN)
    whole = [Walk(columns["obs"], columns["action"], np.zeros(36), False)]
    path = save(tmp_path, container, columns)
    assert_read(path, whole, doubt="--time-limit 9")
    assert_read(path, whole, layout="one-episode")
    assert "--time-limit 9" in refusal(path, "--strict")


def test_the_batch_axis_of_actions_is_dropped_and_doubted(tmp_path):
    columns = bare(EVEN[:1])
    path = save(tmp_path, "pkl", columns | {"action": columns["action"][:, None]})
    assert_read(path, [EVEN[0].unrewarded()], doubt="--time-limit N")


def test_one_episode_without_ends_raises_no_doubt(tmp_path):
    (walk,) = walks(0, [300])
    assert_read(
        save(tmp_path, "npz", bare([walk.without_final()])), [walk.without_final().unrewarded().truncated()]
    )


def test_a_log_without_rewards_may_be_from_ogbench(tmp_path):
    episodes = [dataclasses.replace(walk, terminated=True).unrewarded() for walk in EVEN]
    path = save(tmp_path, "npz", bare(episodes) | {"terminals": np.arange(36) % 9 == 8})
    assert_read(path, episodes, doubt="--layout ogbench")
    assert_read(path, episodes, layout="steps")
    assert_read(
        path, [Walk(w.states, w.actions[:-1], w.rewards[:-1], False) for w in episodes], layout="ogbench"
    )


def test_two_axes_that_nothing_tells_apart(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"obs": rng.random((6, 7, 3)), "action": rng.random((6, 7, 2)), "reward": rng.random((6, 7))}
    by_rows = [Walk(*(column[n] for column in columns.values()), False) for n in range(6)]
    by_columns = [Walk(*(column[:, n] for column in columns.values()), False) for n in range(7)]
    assert_read(save(tmp_path, "npz", columns), by_rows, doubt="--layout envs")
    path = save(tmp_path, "h5", columns)
    assert "--layout episodes" in refusal(path)
    assert_read(path, by_rows, layout="episodes")
    assert_read(path, by_columns, layout="envs")


def test_time_first_shows_in_the_states(tmp_path):
    streams = [without(rows([walk]), "next_obs", "terminated", "truncated") for walk in even(EPISODES)]
    assert_read(save(tmp_path, "npz", stacked(streams, 1)), EVEN)


def test_steps_of_several_agents_stay_steps(tmp_path):
    columns = stacked([rows([walk]) for walk in even(EPISODES)], 1)
    (episode,) = converted(
        save(tmp_path, "npz", {"obs": columns["obs"], "action": columns["action"], "reward": np.ones(9)})
    )
    assert episode["states"].tolist() == columns["obs"].tolist()
    assert "--layout steps" in refusal(
        save(tmp_path, "h5", {"obs": columns["obs"], "action": columns["action"]}), "--strict"
    )


def test_a_layout_that_does_not_fit_is_refused(tmp_path):
    assert "share no two axes" in refusal(save(tmp_path, "npz", rows(EPISODES)), "--layout", "envs")
    assert "'dreamer' is not one of" in refusal(tmp_path / "log.npz", "--layout", "dreamer", status=2)


def test_layouts_combine(tmp_path):
    episodes = even(EPISODES)
    streams = [without(with_spare_row([walk], "first", "first", blank=1), "is_first") for walk in episodes]
    assert_read(save(tmp_path, "npz", stacked(streams, 0)), episodes, layout="episodes,leading")


def test_a_list_of_arrays_for_each_key_and_a_group_for_each_episode(tmp_path):
    each = [rows([walk]) for walk in EPISODES]
    lists = {name: [columns[name] for columns in each] for name in each[0]}
    assert_read(save(tmp_path, "pkl", lists), EPISODES)
    assert_read(
        save(tmp_path, "npz", {name: np.fromiter(arrays, object) for name, arrays in lists.items()}), EPISODES
    )
    path = save(tmp_path, "h5", {f"run_{9 + number}": columns for number, columns in enumerate(each)})
    assert converted(path).episodes.select("key", "length").rows() == [
        ("run_9", 9),
        ("run_10", 12),
        ("run_11", 10),
        ("run_12", 11),
    ]


def test_action_0_and_reward_0_are_an_ordinary_first_step(tmp_path):
    (walk,) = walks(0, [9], discrete=True, terminated=True)
    walk.actions[0] = walk.rewards[0] = 0
    columns = without(rows([walk]), "next_obs")
    assert_read(save(tmp_path, "npz", columns), [walk.without_final()])
    path = save(tmp_path, "h5", columns | {"discount": np.ones(9)})
    assert_read(path, [walk.without_final()], doubt="--layout leading")
    assert_read(path, [walk.without_final()], layout="steps")


def test_many_episodes_of_one_step_are_no_goal_flags(tmp_path):
    episodes = walks(1, [1, 1, 2, 1, 1, 1, 3, 1, 1, 2, 1, 1], terminated=True)
    episodes[6] = episodes[6].truncated()
    assert_read(save(tmp_path, "h5", rows(episodes)), episodes)
    path = save(tmp_path, "npz", without(rows(episodes), "next_obs"))
    assert_read(path, [walk.without_final() for walk in episodes], doubt="--layout goal-flags")


def test_a_setting_named_like_a_position_makes_no_ring(tmp_path):
    walk = EPISODES[0].without_final()
    assert_read(
        save(tmp_path, "pkl", without(rows(EPISODES[:1]), "next_obs") | {"position": 3, "size": 5}), [walk]
    )
    assert_read(save(tmp_path, "npz", rows(EPISODES[:1]) | {"index": 3}), EPISODES[:1])
    (walk,) = walks(0, [4], discrete=True)
    walk.actions[-1] = 0
    assert_read(save(tmp_path, "h5", rows([walk]) | {"size": 3, "count": 2}), [walk])


def test_a_field_named_length_makes_no_axis_of_episodes(tmp_path):
    columns = {
        "obs": np.ones((9, 3, 4, 4)),
        "action": np.ones((9, 3)),
        "reward": np.ones(9),
        "length": np.full(9, 2),
    }
    assert converted(save(tmp_path, "pkl", columns)).episodes["length"].to_list() == [9]


def test_a_walk_that_ends_at_the_origin_has_no_padding(tmp_path):
    walk = Walk(np.array([[2.0, 0], [1, 0], [0, 0], [0, 0], [0, 0]]), np.zeros(5, int), np.zeros(5), False)
    assert_read(
        save(tmp_path, "npz", {"obs": walk.states, "action": walk.actions, "reward": walk.rewards}), [walk]
    )


def test_a_stray_flag_in_a_pickled_episode_is_doubted_and_not_cut(tmp_path):
    (walk,) = walks(0, [40])
    path = dump(tmp_path / "e.pkl", without(rows([walk]), "next_obs") | {"terminated": np.arange(40) == 20})
    assert "--layout one-episode" in refusal(path, "--strict")
    assert converted(path, layout="one-episode").episodes["length"].to_list() == [40]
    assert converted(path, layout="steps").episodes["length"].to_list() == [21, 19]


def test_ids_that_start_again_do_not_join_episodes(tmp_path):
    columns = without(rows(EPISODES), "next_obs") | {"episode": np.repeat([0, 1, 0, 1], [9, 12, 10, 11])}
    assert_read(save(tmp_path, "csv", columns), [walk.without_final() for walk in EPISODES])


def test_next_states_in_another_precision_do_not_break(tmp_path):
    columns = without(rows(EPISODES), "terminated", "truncated")
    thirds = {
        "obs": (columns["obs"].astype(float) / 3).astype("f4"),
        "next_obs": columns["next_obs"].astype(float) / 3,
    }
    assert converted(save(tmp_path, "npz", columns | thirds)).episodes["length"].to_list() == [9, 12, 10, 11]
    rounded = {"next_obs": columns["next_obs"] + np.float32(0.01)}
    assert converted(save(tmp_path, "h5", columns | rounded)).episodes["length"].to_list() == [9, 12, 10, 11]


def test_an_empty_cell_of_a_next_state_is_named_and_makes_no_break(tmp_path):
    path = tmp_path / "f.csv"
    path.write_text("obs_0,obs_1,action,next_obs_0,next_obs_1\n0.5,1,0,,2\n1.5,2,1,2.5,3\n2.5,3,0,3.5,4\n")
    assert "line 2 has no value for 'next_obs_0'" in refusal(path)


def test_the_rounds_of_a_bandit(tmp_path):
    path = tmp_path / "men.csv"
    path.write_text(
        "item_id,click,propensity_score,obs\n" + "".join(f"{n % 3},{n % 2},0.5,{n}.5\n" for n in range(6))
    )
    renames = {"item_id": "actions", "click": "rewards"}
    assert_read(
        path,
        [Walk(np.array([n + 0.5]), np.array([n % 3]), np.array([n % 2]), True) for n in range(6)],
        "--layout rounds",
        renames=renames,
    )
    assert converted(path, renames=renames, layout="one-episode").episodes["length"].to_list() == [6]
