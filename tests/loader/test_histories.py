import numpy as np
import pytest

from tests.episodes import make_episode, write
from tests.loader.oracle import assert_row, kept_steps, steps_of, transition


@pytest.mark.parametrize("length", [1, 4])
def test_each_step_comes_once_after_those_before_it(dataset, episodes, mode, length):
    ends = []
    for batch in dataset.histories(length, 50, fields=["states", "rewards", "returns_to_go"], **mode):
        masks, steps = batch["masks"], batch["step"]
        assert (steps == np.maximum(steps[:, -1:] - np.arange(length)[::-1], -1)).all()
        assert (masks == (steps >= 0)).all() and not batch["states"]["grid"][~masks].any()
        ends += zip(batch["episode"][:, -1].tolist(), steps[:, -1].tolist(), strict=True)
        for index in zip(*np.nonzero(masks[:5]), strict=True):
            assert_row(batch, index, transition(episodes[batch["episode"][index]], steps[index]))
    assert sorted(ends) == kept_steps(episodes, "all")


@pytest.mark.parametrize("n_step", [1, 3])
def test_the_following_action_is_that_of_the_next_state(dataset, episodes, mode, n_step):
    fields = ["following_actions", "discounts"]
    for batch in dataset.transitions(100, fields=fields, n_step=n_step, gamma=0.5, **mode):
        for row, (number, step) in enumerate(steps_of([batch])):
            actions, discount = episodes[number]["actions"], batch["discounts"][row]
            ahead = step + round(-np.log2(discount)) if discount else len(actions)
            assert batch["following_actions"][row] == actions[ahead if ahead < len(actions) else step]


def test_a_stored_field_of_that_name_is_served_as_it_is(tmp_path):
    dataset = write(tmp_path, [make_episode(following_actions=np.full(5, 0.5))])
    for fields in (None, ["following_actions"]):
        assert next(iter(dataset.transitions(fields=fields)))["following_actions"].tolist() == [0.5] * 5
