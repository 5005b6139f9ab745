import tracemalloc

import numpy as np
import pytest

from rlkit_data import RlkitError, mix
from tests.episodes import assert_same, make_episode, write

STORED = {"states", "actions", "teacher_actions", "rewards", "terminations", "truncations", "dones"}


def test_an_action_its_alias_and_the_following_one_come_in_one_batch(tmp_path):
    actions = np.random.default_rng(0).integers(1, 50, (20, 30))
    dataset = write(tmp_path, [make_episode(length=30, actions=row) for row in actions])
    for batch in dataset.transitions(64, fields=["actions", "teacher_actions", "following_actions"]):
        for key, ahead in (("actions", 0), ("teacher_actions", 0), ("following_actions", 1)):
            assert_same(batch[key], actions[batch["episode"], np.minimum(batch["step"] + ahead, 29)])


def test_a_stored_field_named_following_actions_is_served_as_it_is(tmp_path):
    dataset = write(tmp_path, [make_episode(following_actions=np.full(5, 0.5))])
    for fields in (None, ["following_actions"]):
        assert next(iter(dataset.transitions(fields=fields)))["following_actions"].tolist() == [0.5] * 5


def test_an_n_step_window_stops_where_the_episode_does(tmp_path):
    ones = {"length": 4, "rewards": np.ones(4)}
    dataset = write(tmp_path, [make_episode(**ones), make_episode(terminated=False, **ones)])
    (batch,) = dataset.transitions(n_step=3, gamma=0.5, shuffle=False)
    assert batch["rewards"].tolist() == [1.75, 1.75, 1.5, 1, 1.75, 1.5, 1]
    assert batch["discounts"].tolist() == [0.125, 0, 0, 0, 0.125, 0.25, 0.5]


@pytest.mark.parametrize("options", [{"n_step": 2000}, {"frame_stack": 200}])
def test_memory_does_not_grow_with_how_far_a_step_looks(tmp_path, options):
    dataset = write(tmp_path, [make_episode(seed, 2000, shape=()) for seed in range(30)])
    loader = dataset.transitions(num_workers=0, **options)
    next(iter(loader))
    tracemalloc.start()
    next(iter(loader))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6


def test_a_mixture_gives_what_the_absence_of_a_standard_field_means(tmp_path):
    logged = {
        "action_known": np.zeros(5, bool),
        "action_masks": np.zeros((5, 4), bool),
        "mask_exact": np.ones(5, bool),
    }
    datasets = [
        write(tmp_path / "plain", [make_episode()]),
        write(tmp_path / "hidden", [make_episode(actions=np.full(5, -1), **logged)]),
    ]
    batch = next(iter(mix(datasets, [1, 1], 2, keep="with_next")))
    assert batch["action_known"].tolist() == [True, False] and batch["mask_exact"].tolist() == [False, True]
    assert batch["action_masks"].tolist() == batch["next_action_masks"].tolist() == [[True] * 4, [False] * 4]


@pytest.mark.parametrize(
    ("stride", "starts"), [(1, [0, 1, 2, 3]), (2, [0, 2, 4]), (None, [0, 4]), (6, [0, 6])]
)
def test_sequences_follow_their_stride_until_the_end_is_covered(tmp_path, stride, starts):
    (batch,) = write(tmp_path, [make_episode(length=7)]).sequences(4, stride=stride, shuffle=False)
    assert batch["step"][:, 0].tolist() == starts and batch.keys() == STORED | {"masks", "episode", "step"}


def test_fields_choose_the_keys_and_nothing_else_is_read(tmp_path, cache):
    dataset = write(
        tmp_path / "d", [make_episode(value=np.arange(5), game_states=[None] * 5), make_episode()]
    )
    next(tmp_path.glob("d/segments/*/states/c.0.0")).unlink()
    (batch,) = dataset[:1].transitions(fields=["value", "discounts"], shuffle=False)
    assert batch.keys() == {"value", "discounts", "episode", "step"} and batch["value"].tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]
    for name, cause in [
        ("value", "every episode"),
        ("game_states", "every episode"),
        ("valu", "not a field"),
    ]:
        with pytest.raises(RlkitError, match=cause):
            dataset.transitions(fields=[name])


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"keep": "some"},
        {"gamma": 2},
        {"n_step": 1.5},
        {"rank": 2, "world_size": 2},
        {"world_size": 2},
    ],
)
def test_wrong_options_are_refused_by_name(dataset, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        dataset.transitions(**options)


@pytest.mark.parametrize("distinct", [2, 3, 200, 10**6])
def test_large_batches_of_long_rows(tmp_path, distinct):
    rng = np.random.default_rng(0)
    states = [rng.integers(distinct, size=(41, 9, 17, 17)).astype(np.float32) for _ in range(4)]
    dataset = write(tmp_path, [make_episode(length=40, states=rows) for rows in states])
    for loader in (dataset.transitions(128), dataset.sequences(32, 8, fields=["states", "next_states"])):
        for batch in loader:
            for key, ahead in (("states", 0), ("next_states", 1)):
                expected = np.array(states)[batch["episode"], batch["step"] + ahead]
                expected[batch["step"] < 0] = 0
                np.testing.assert_array_equal(batch[key], expected)
