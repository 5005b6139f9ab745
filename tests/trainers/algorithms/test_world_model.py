import numpy as np
import pytest

from rlkit_data.errors import UnsuitableError
from rlkit_trainers import evaluate, fit, load_policy, load_world_model
from tests.trainers.logs import dot_grids, write


def drift_episodes(rng, count):
    """A point is pushed by a continuous action, and is paid its position. The last state is not logged."""
    for _ in range(count):
        actions = rng.normal(size=(20, 1))
        position = 500 + rng.normal() + np.append(0, actions.cumsum()[:-1])
        yield {
            "states": np.stack([position, np.full(20, 7.0)], axis=1),
            "actions": actions,
            "rewards": position - 500,
        }


def test_errors_are_reported_beside_their_baselines(tmp_path, rng):
    train = write(tmp_path / "train", drift_episodes(rng, 40))
    test = write(tmp_path / "test", drift_episodes(rng, 5))
    run = fit("world-model", train, tmp_path / "run", epochs=10, hidden=64)
    report, model = evaluate(run, dataset=test), load_world_model(run)

    states, actions = (np.stack([episode[name] for episode in test]) for name in ("states", "actions"))
    imagined = states[:, :-1].reshape(-1, 2)
    errors = (model.predict(imagined, actions[:, :-1].reshape(-1, 1))[0] - states[:, 1:].reshape(-1, 2)) ** 2
    imagined = states[:, :-5].reshape(-1, 2)
    for step in range(5):
        imagined, _ = model.predict(imagined, actions[:, step : step - 5].reshape(-1, 1))
    expected = {
        "steps": 5 * 19,
        "state_error": errors.mean(),
        "copy_error": (np.diff(states, axis=1) ** 2).mean(),
        "changed_cell_error": errors[:, 0].mean(),
        "changed_cell_copy_error": (actions[:, :-1] ** 2).mean(),
    }
    assert {key: report[key] for key in expected} == pytest.approx(expected, rel=0.01)
    assert report["rollout_errors"][4] == pytest.approx(
        ((imagined - states[:, 5:].reshape(-1, 2)) ** 2).mean(), rel=0.01
    )
    assert report["rollout_copy_errors"][4] == pytest.approx(
        ((states[:, :-5] - states[:, 5:]) ** 2).mean(), rel=0.01
    )
    assert report["relative_state_error"] < 0.02
    assert report["reward_error"] < 0.05 * report["mean_reward_error"]
    with pytest.raises(UnsuitableError, match="has no policy"):
        load_policy(run)


def test_a_dot_on_a_grid_follows_the_action_and_ends_at_the_edge(tmp_path, rng):
    moves, episodes = np.array([[0, 1], [1, 0]]), []
    for _ in range(150):
        actions = rng.integers(2, size=12)
        places = rng.integers(4, size=2) + np.vstack([[0, 0], moves[actions].cumsum(axis=0)])
        length = (places.max(axis=1) == 6).argmax()
        ends = np.arange(length) == length - 1
        episodes.append(
            {
                "states": dot_grids(places[: length + 1, None]),
                "actions": actions[:length],
                "terminations": ends,
            }
        )
    run = fit(
        "world-model", write(tmp_path / "data", episodes), tmp_path / "run", epochs=25, channels=16, hidden=32
    )
    model, states, actions = (
        load_world_model(run),
        dot_grids(np.array([[[2, 5]], [[2, 5]]])),
        np.array([0, 1]),
    )
    np.testing.assert_allclose(
        model.predict(states, actions)[0], dot_grids(np.array([[[2, 6]], [[3, 5]]])), atol=0.3
    )
    assert (model.termination_probability(states, actions) > 0.5).tolist() == [True, False]
    assert (run.path / "predictions.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(UnsuitableError, match="actions holds 2"):
        model.predict(states, actions + 1)


def test_a_log_without_next_states_is_refused(tmp_path):
    data = write(tmp_path / "data", [{"states": np.ones((1, 3)), "actions": [action]} for action in range(3)])
    with pytest.raises(UnsuitableError, match="no step has a known action and a next state"):
        fit("world-model", data, tmp_path / "run")
