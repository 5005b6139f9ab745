"""What all policy trainers must do, and then what each adds."""

import numpy as np
import pytest
import torch

from rlkit_data.errors import UnsuitableError
from rlkit_schemas import Box, Schema
from rlkit_trainers import evaluate, fit, load_policy, load_world_model
from tests.trainers.logs import dot_grids, sign_actions, sign_episodes, sign_states, write

POLICIES = {
    "bc": {"hidden": 32},
    "deep-supervision": {"width": 16, "n_sup": 2},
    "unroll": {"hidden": 32, "length": 2, "learning_rate": 5e-3},
    "dyna": {"width": 16, "n_sup": 1, "support": 0.9, "learning_rate": 1e-2},
}


@pytest.mark.parametrize("name", POLICIES)
def test_the_teacher_is_learnt_through_masks_hidden_actions_and_another_actor(name, tmp_path, rng):
    """The teacher takes action 4 whenever it is legal, which only a masked loss can learn from this log."""
    episodes = list(sign_episodes(30))
    for episode in episodes:
        masks, hidden = np.ones((40, 5), bool), rng.random(40) < 0.5
        masks[:, 4] = rng.random(40) < 0.2
        episode["teacher_actions"] = np.where(hidden, -1, np.where(masks[:, 4], 4, episode["actions"]))
        episode.update(
            actions=np.where(hidden, -1, rng.integers(4, size=40)), action_masks=masks, action_known=~hidden
        )
    policy = load_policy(
        fit(name, write(tmp_path / "data", episodes), tmp_path / "run", epochs=25, **POLICIES[name])
    )
    states, masks = sign_states(rng, 600), np.arange(5) < np.full((600, 1), 4)
    assert (policy.act(states, masks) == sign_actions(states)).mean() > 0.85
    assert (policy.act(states) == 4).mean() > 0.85
    only = np.eye(5, dtype=bool)[rng.integers(5, size=600)]
    np.testing.assert_array_equal(policy.act(states, only), only.argmax(axis=1))
    np.testing.assert_array_equal(policy.probabilities(states, only), only)


@pytest.mark.parametrize("name", ["bc", "deep-supervision"])
def test_a_network_can_tell_where_things_are_in_a_grid(name, tmp_path, rng):
    places = rng.integers(7, size=(21, 60, 2, 2))
    actions = (places[..., 0, 0] > places[..., 1, 0]) * 1
    episodes = [{"states": dot_grids(p), "actions": a} for p, a in zip(places, actions, strict=True)]
    run = fit(
        name,
        write(tmp_path / "data", episodes[1:]),
        tmp_path / "run",
        epochs=12,
        batch_size=32,
        **POLICIES[name],
    )
    assert (load_policy(run).act(episodes[0]["states"]) == actions[0]).mean() > 0.85


STATES = {
    "dict": lambda rng, n: {"arm": rng.normal(size=(n, 2)), "goal": {"seen": rng.random(n) < 0.5}},
    "colour image": lambda rng, n: rng.integers(256, size=(n, 21, 24, 3), dtype=np.uint8),
    "plane": lambda rng, n: rng.integers(3, size=(n, 4, 5), dtype=np.uint16),
    "number": lambda rng, n: rng.normal(size=n),
    "token": lambda rng, n: rng.integers(5, 9, size=n),
}
ACTIONS = {
    "from -1": lambda rng, n: rng.integers(-1, 2, size=n),
    "pairs": lambda rng, n: rng.integers(2, size=(n, 2)),
}


@pytest.mark.parametrize(
    ("name", "states", "actions"),
    [
        *[("dyna", states, "from -1") for states in STATES],
        ("dyna", "number", "pairs"),
        ("unroll", "dict", "pairs"),
        ("bc", "colour image", "from -1"),
    ],
)
def test_shapes_come_from_the_schema(name, states, actions, tmp_path, rng):
    episodes = [{"states": STATES[states](rng, 12), "actions": ACTIONS[actions](rng, 12)} for _ in range(3)]
    run = fit(name, write(tmp_path / "data", episodes), tmp_path / "run", epochs=1, **POLICIES[name])
    given, logged = episodes[0]["states"], episodes[0]["actions"]
    chosen = load_policy(run).act(given)
    assert chosen.shape == logged.shape
    assert set(chosen.flat) <= {action for episode in episodes for action in episode["actions"].flat}
    if name == "dyna":
        predicted, _ = load_world_model(run).predict(given, logged)
        assert (
            predicted["goal"]["seen"].shape == (12,) if states == "dict" else predicted.shape == given.shape
        )


@pytest.mark.parametrize("states", ["dict", "colour image", "token"])
def test_dyna_looks_ahead_from_a_history_of_any_states(states, tmp_path, rng):
    episodes = [{"states": STATES[states](rng, 12), "actions": rng.integers(2, size=12)} for _ in range(3)]
    data = write(tmp_path / "data", episodes)
    policy = load_policy(fit("dyna", data, tmp_path / "run", updates=2, history=2, width=8), lookahead=1)
    given, other = episodes[0]["states"], episodes[1]["states"]
    np.testing.assert_array_equal(policy.values(given), policy.values(given, given))
    assert (policy.values(given) != policy.values(given, other)).any()


def test_bc_learns_continuous_actions_within_their_bounds(tmp_path, rng):
    states = rng.normal(size=(20, 50, 3))
    episodes = [{"states": s, "actions": (100 * s[:, :2]).clip(-100, 100)} for s in states]
    data = write(tmp_path / "data", episodes[1:], Schema({}, Box((-100, -100), (100, 100))))
    policy = load_policy(fit("bc", data, tmp_path / "run", epochs=20))
    assert np.abs(policy.act(states[0]) - episodes[0]["actions"]).mean() < 10
    assert np.abs(policy.act(50 * states[0])).max() == 100
    with pytest.raises(UnsuitableError, match="continuous"):
        policy.probabilities(states[0])


def test_bad_input_to_a_policy_is_named(sign_run, rng):
    policy, states = load_policy(sign_run), sign_states(rng, 2)
    for call, message in [
        (lambda: policy.act(states[0]), r"batch of states \[B, 4\], but got states \[4\]"),
        (lambda: policy.act(states * np.nan), "finite"),
        (lambda: policy.act(states, np.ones((2, 3))), r"not \[B, 4\]"),
        (lambda: policy.act(states, [[1, 0, 0, 0], [0, 0, 0, 0]]), "Row 1 of action_masks allows no action"),
        (lambda: policy.values(states), "no values"),
        (lambda: load_policy(sign_run, lookahead=1), "no world model"),
        (lambda: load_world_model(sign_run), "no world model"),
    ]:
        with pytest.raises(UnsuitableError, match=message):
            call()
    assert policy.act(states[:0]).shape == (0,)


def test_bc_learns_bomberman_from_three_rounds(game_run, games):
    result = evaluate(game_run, dataset=games)
    assert result["accuracy"] > result["commonest_action_accuracy"] + 0.3


@pytest.mark.parametrize(
    ("strategy", "weights"), [("last", [1]), ("all", [1 / 3] * 3), ("weighted", [1 / 6, 2 / 6, 3 / 6])]
)
def test_training_and_inference_recurse_alike(strategy, weights, signs, tmp_path, rng):
    run = fit(
        "deep-supervision",
        signs,
        tmp_path,
        epochs=1,
        width=8,
        n_sup=3,
        n_deep=2,
        n_latent=4,
        strategy=strategy,
    )
    core, states, calls = run.load().core, torch.from_numpy(sign_states(rng, 5)), []
    core.block.register_forward_hook(lambda *_: calls.append(torch.is_grad_enabled()))
    core.tokens.register_forward_hook(lambda *_: calls.append("embed"))
    trained, given = core.supervised(states)
    supervised = [False] * 4 + [True] * 4
    assert calls == ["embed", *([False] * 8 if strategy == "last" else supervised) * 2, *supervised]
    assert given.tolist() == pytest.approx(weights)
    with torch.no_grad():
        torch.testing.assert_close(core(states)[-1], trained[-1])
    assert len(evaluate(run, dataset=signs)["accuracy_by_supervision_step"]) == 3


def test_each_phase_of_deep_supervision_leaves_the_other_head_alone(signs, tmp_path, rng):
    settings = {"width": 16, "n_sup": 2, "gamma": 0.0}
    untrained = fit("deep-supervision", signs, tmp_path / "a", epochs=1, learning_rate=0, **settings)
    first = fit("deep-supervision", signs, tmp_path / "b", epochs=3, **settings)
    second = fit("deep-supervision", signs, tmp_path / "c", epochs=30, init=first, phase="value", **settings)
    torch.testing.assert_close(first.load().value_head.state_dict(), untrained.load().value_head.state_dict())
    states = sign_states(rng, 200)
    np.testing.assert_array_equal(
        load_policy(first).probabilities(states), load_policy(second).probabilities(states)
    )
    assert ((load_policy(second).values(states) > 0.5) == (states[:, 2] > 1000)).mean() > 0.8


def test_unroll_predicts_rewards_values_and_the_actions_that_follow(tmp_path):
    episode = {
        "states": [0, 1, 1, 1],
        "actions": [2, 2, 0, 1],
        "rewards": [0, 0, 0, 8.0],
        "terminations": [0, 0, 0, 1],
    }
    data = write(tmp_path / "data", [episode])
    run = fit("unroll", data, tmp_path / "run", gamma=0.5, stride=6, epochs=500, stop_loss=0.005, hidden=32)
    assert run.metrics[-1]["validation"]["loss"] < 0.005 <= run.metrics[-2]["validation"]["loss"]
    assert load_policy(run).unroll(np.array([0]), 4).tolist() == [[2, 2, 0, 1]]
    assert load_policy(run).values(np.array([0])) == pytest.approx([1], abs=0.4)
