"""Some devices, such as Apple's MPS, have no float64. The CPU stands in for one here."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from rlkit_trainers import evaluate, fit, load_policy, load_world_model
from tests.trainers.logs import sign_episodes, write

SMALL = {
    "bc": {"hidden": 4},
    "deep-supervision": {"width": 4, "n_sup": 1},
    "discrete-sac": {},
    "dyna": {"width": 4, "n_sup": 1},
    "reinforce": {},
    "unroll": {"hidden": 4, "length": 2},
    "world-model": {"hidden": 4},
    "d3rlpy:bc": {},
    "d3rlpy:cql": {},
    "d3rlpy:dt": {},
}


class WithoutFloat64(TorchFunctionMode):
    """Refuses a float64 tensor that is sent to a device, or made from one that `cpu()` did not fetch."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        if function is torch.Tensor.cpu:
            result = result[...]
            result.fetched = True
        elif isinstance(result, torch.Tensor) and result.dtype == torch.float64:
            for value in (*arguments, *(options or {}).values()):
                widened = isinstance(value, torch.Tensor) and value.dtype != torch.float64
                if isinstance(value, torch.device) or (widened and not hasattr(value, "fetched")):
                    raise TypeError(f"{function.__name__} needs float64 on the device")
        return result


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("rlkit_trainers.training.loop.draw_curves", lambda *_: b"")


@pytest.fixture(scope="module")
def doubles(tmp_path_factory):
    """Every float in it is float64."""
    more = {"action_rewards": np.ones((10, 4)), "behavior_probabilities": np.full(10, 0.25)}
    episodes = [e | more | {"states": e["states"].astype(float)} for e in sign_episodes(count=4, length=10)]
    dataset = write(tmp_path_factory.mktemp("doubles") / "data", episodes)
    assert dataset[0]["states"].dtype == dataset[0]["rewards"].dtype == np.float64
    return dataset


def test_the_stand_in_refuses_what_such_a_device_would():
    with WithoutFloat64():
        assert torch.ones(2).cpu().double().mean() == 1
        with pytest.raises(TypeError, match="float64"):
            torch.ones(2).double()
        with pytest.raises(TypeError, match="float64"):
            torch.from_numpy(np.ones(2)).to(torch.device("cpu"))


@pytest.mark.parametrize("name", SMALL)
def test_training_evaluating_and_acting_put_no_float64_on_the_device(name, doubles, tmp_path):
    if name.startswith("d3rlpy"):
        pytest.importorskip("d3rlpy")
    states = doubles[0]["states"]
    with WithoutFloat64():
        run = fit(name, doubles, tmp_path, epochs=1, **SMALL[name])
        assert evaluate(run, dataset=doubles)["split"] == "validation"
        if name == "world-model":
            assert load_world_model(run).predict(states, doubles[0]["actions"])[0].dtype == np.float32
        else:
            assert load_policy(run).probabilities(states).dtype == np.float32


def test_a_table_keeps_its_float64_and_stays_on_the_cpu(corridor, tmp_path):
    table = fit("tabular", corridor, tmp_path).load("meta")
    assert (table.q_values.dtype, table.device.type) == (torch.float64, "cpu")
