import numpy as np
import pytest
import torch

from rlkit_trainers import Run, fit, load_policy, load_world_model
from rlkit_trainers.algorithms.dyna import VisitedPairs
from rlkit_trainers.algorithms.world_model import WorldModelLearner
from tests.trainers.logs import CORRIDOR, write


def test_dyna_beats_its_log_with_and_without_looking_ahead(corridor, tmp_path):
    settings = {"updates": 300, "planning_steps": 300, "q_learning_rate": 1e-2, "gap": 0.5, "gamma": 0.8}
    run = fit("dyna", corridor, tmp_path, width=32, n_sup=1, n_latent=1, **settings)
    cells = np.arange(CORRIDOR - 1)
    for lookahead in (0, 2):
        policy = load_policy(run, lookahead=lookahead)
        assert policy.act(cells).tolist() == [1] * len(cells)
        np.testing.assert_allclose(policy.values(cells), 0.8 ** cells[::-1], atol=0.08)
    model = load_world_model(run)
    assert model.predict(cells, np.ones(5, int))[0].tolist() == [1, 2, 3, 4, 5]
    assert (model.termination_probability(cells, np.ones(5, int)) > 0.5).tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("part", ["next_states", "rewards"])
@pytest.mark.parametrize(("recipe", "matters"), [("q", True), ("reference", False)])
def test_predictions_reach_dynas_loss_except_in_the_reference_recipe(
    part, recipe, matters, signs, tmp_path, monkeypatch
):
    model = fit("world-model", signs, tmp_path / "model", epochs=1)
    predict, learnt = WorldModelLearner.predict, []
    for shift in (0, 30):
        monkeypatch.setattr(
            WorldModelLearner,
            "predict",
            lambda *given, shift=shift: (p := predict(*given))._replace(**{part: getattr(p, part) + shift}),
        )
        fit(
            "dyna", signs, tmp_path / str(shift), epochs=1, width=8, n_sup=1, recipe=recipe, world_model=model
        )
        learnt.append(Run(tmp_path / str(shift)).load().critic.layers[0].weight)
    assert torch.equal(*learnt) != matters


@pytest.mark.parametrize("masked", [False, True])
def test_planning_tries_supported_actions_that_the_log_did_not_take(masked, tmp_path, rng, monkeypatch):
    """The state is the logged action. Masks say what follows that one only, so with them it stays."""
    actions = rng.integers(3, size=200)
    masks = {"action_masks": np.ones((200, 3), bool)} if masked else {}
    data = write(tmp_path / "data", [{"states": actions * 1.0, "actions": actions} | masks])
    model, predict, logged = (
        fit("world-model", data, tmp_path / "model", epochs=1),
        WorldModelLearner.predict,
        [],
    )

    def spy(self, packed, tried):
        logged.append(packed[:, 0] == tried)
        return predict(self, packed, tried)

    monkeypatch.setattr(WorldModelLearner, "predict", spy)
    fit("dyna", data, tmp_path / "run", epochs=2, width=8, support=0, world_model=model)
    assert torch.cat(logged).float().mean() == pytest.approx(1 if masked else 1 / 3, abs=0.1)


def test_the_buffer_holds_the_latest_known_pairs():
    visited, steps = VisitedPairs(5), torch.arange(12)
    for part in steps.split([3, 7, 2]):
        visited.add({"states": part, "actions": -part, "step": part, "action_known": part != 10})
    drawn = visited.draw(200, torch.device("cpu"))
    assert set(drawn["states"].tolist()) == {6, 7, 8, 9, 11}
    assert torch.equal(drawn["actions"], -drawn["states"])
