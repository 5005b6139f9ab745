import json
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from rlkit_data import load_dataset
from rlkit_data.errors import MissingExtraError
from rlkit_schemas import Box, Schema
from rlkit_trainers import Config, PolicyAlgorithm, Run, collect, evaluate, fit, load_policy, teach
from rlkit_trainers.algorithms.bc import BC
from rlkit_trainers.errors import RunError, SettingError
from tests.trainers.logs import sign_actions, sign_states, write
from tests.trainers.test_cli import command


class Signs(nn.Module):
    def __init__(self, schema, activation=nn.Tanh):
        super().__init__()
        self.layers = nn.Sequential(nn.LazyLinear(16), activation(), nn.Dropout(0.1), nn.Linear(16, 4))

    def forward(self, states):
        return self.layers(states.sub_(1000) / 50)


def linear(schema):
    space = schema.action_space
    outputs = schema.fields["actions"].shape[0] if isinstance(space, Box) else space.n
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(outputs))


def weights(run, prefix=""):
    stored = load_file(run.path / "weights.safetensors")
    return {key.removeprefix(prefix): value for key, value in stored.items() if key.startswith(prefix)}


@pytest.fixture(scope="module")
def own_run(signs, tmp_path_factory):
    return fit("bc", signs, tmp_path_factory.mktemp("own"), network=Signs, epochs=8, learning_rate=0.05)


@pytest.fixture(scope="module")
def levers(tmp_path_factory):
    states = np.random.default_rng(0).normal(size=(6, 40, 3))
    episodes = [{"states": s, "actions": (5 + s[:, :2]).clip(2, 8), "rewards": s[:, 0]} for s in states]
    return write(tmp_path_factory.mktemp("levers") / "data", episodes, Schema({}, Box((2, 2), (8, 8))))


def test_the_policy_is_the_users_network_on_the_logged_states(own_run, signs, rng):
    states, network = sign_states(rng, 200), Signs(None).eval()
    policy = load_policy(own_run, network=Signs)
    assert (policy.act(states) == sign_actions(states)).mean() > 0.9
    network.load_state_dict(weights(own_run, "network.0.module."))
    np.testing.assert_allclose(policy.scores(states), network(torch.tensor(states)).detach(), atol=1e-6)
    assert evaluate(own_run, dataset=signs, network=Signs)["accuracy"] > 0.85


def test_continuous_outputs_are_the_actions_themselves(levers, tmp_path):
    run = fit("bc", levers, tmp_path, network=linear, updates=150, learning_rate=0.3, weight_decay=0)
    learnt = weights(run, "network.0.module.1.")
    np.testing.assert_allclose(learnt["weight"], np.eye(2, 3), atol=0.1)
    np.testing.assert_allclose(learnt["bias"], 5, atol=0.1)
    assert load_policy(run, network=linear).act([[99, -99, 0]]).tolist() == [[8, 2]]


def test_a_run_that_needs_code_says_so_and_imports_nothing(own_run, signs, sign_run, tmp_path, caplog):
    for call in (lambda: load_policy(own_run), lambda: fit("bc", signs, own_run, resume=True)):
        with pytest.raises(RunError, match=r"your own network Signs.*network=\.\.\."):
            call()
    assert "your own network" in command("evaluate", own_run.path, "--dataset", signs.url, status=1)
    with pytest.raises(RunError, match="does not fit the network"):
        load_policy(own_run, network=linear)
    with pytest.raises(RunError, match="Leave network= out"):
        load_policy(sign_run, network=Signs)
    load_policy(own_run, network=lambda schema: Signs(schema, nn.ReLU))
    assert "had 2 Linear, 1 Tanh" in caplog.text

    for key in ("algorithm", "own_algorithm", "own_network"):
        (tmp_path / "config.json").write_text(json.dumps(sign_run.description | {key: "this:s"}))
        with pytest.raises(RunError, match="this:s"):
            load_policy(tmp_path)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("name", "network", "message"),
    [
        ("bc", lambda _: nn.Linear(4, 3), r"gave the shape \[2, 3\] for 2 states.*\[2, 4\]"),
        ("bc", lambda _: nn.Linear(5, 4), r"fails on a batch of states \[2, 4\] of torch.float32"),
        ("bc", lambda _: nn.GRU(4, 4), "gave a tuple"),
        ("bc", lambda _: nn.Identity(), "no weights"),
        ("bc", lambda _: None, "gave a NoneType"),
        ("bc", nn.Linear(4, 4), "Give a function"),
        ("bc", "cnn", "Give a function"),
        ("discrete-sac", lambda _, shared=nn.Linear(4, 4): shared, "the same one twice"),  # noqa: B008
        *((name, linear, "takes no network") for name in ("dyna", "unroll", "world-model", "tabular")),
    ],
)
def test_a_wrong_network_is_refused_before_anything_is_written(name, network, message, signs, tmp_path):
    with pytest.raises(SettingError, match=message):
        fit(name, signs, tmp_path / "run", network=network)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "name", ["bc", "dqn", "cql", "bcq", "sac", "+bc", "+iql", "+td3+bc", "+cql", "+awac"]
)
def test_d3rlpy_acts_by_the_users_network_alone(name, signs, levers, tmp_path):
    pytest.importorskip("d3rlpy")
    data, built = levers if name[0] == "+" else signs, []
    run = fit(f"d3rlpy:{name.lstrip('+')}", data, tmp_path, network=linear, updates=2, batch_size=8, hidden=4)
    policy = load_policy(run, network=lambda schema: built.append(linear(schema)) or built[-1])
    states = data[0]["states"].astype(np.float32)
    outputs = [network(torch.tensor(states)).detach() for network in built]
    choices = [5 + 3 * output.tanh() if data is levers else output.argmax(dim=1) for output in outputs]
    assert name == "bcq" or any(np.allclose(policy.act(states), chosen, atol=1e-5) for chosen in choices)
    assert np.isfinite(policy.act(states)).all()


def test_dicts_ids_and_stacks_reach_the_network_as_logged(tmp_path):
    seen = []

    class Spy(nn.Linear):
        def forward(self, states):
            seen.append(states)
            return super().forward(states["image"].flatten(1))

    states = {"image": np.full((3, 5, 5), 200, np.uint8), "id": 2**40 + np.arange(3)}
    data = write(tmp_path / "data", [{"states": states, "actions": [0, 1, 0]}])
    run = fit("bc", data, tmp_path / "run", network=lambda _: Spy(50, 2), history=1, epochs=1)
    now, before = ({key: values[[step]] for key, values in states.items()} for step in (2, 1))
    load_policy(run, network=lambda _: Spy(50, 2)).act(now, previous_states=before)
    assert seen[-1]["id"].tolist() == [[2**40 + 1, 2**40 + 2]]
    torch.testing.assert_close(seen[-1]["image"], torch.full((1, 2, 5, 5), 200.0))


def test_a_teacher_of_your_own_plays_and_collects(tmp_path):
    rows, small = [], {"steps": 64, "validate_every": 32, "validation_episodes": 2, "envs": 2}
    run = teach(
        "reinforce", "CartPole-v1", tmp_path / "run", network=linear, callbacks=[rows.append], **small
    )
    assert rows == run.metrics
    policy, games = load_policy(run, network=linear), {"env": "CartPole-v1", "episodes": 3}
    assert (
        evaluate(run, network=linear, **games) == evaluate(policy, **games) == evaluate(policy.act, **games)
    )
    collect(tmp_path / "log", policy=run, network=linear, **games)
    episode = load_dataset(tmp_path / "log")[0]
    assert (episode["actions"] == policy.act(episode["states"])).all()


class Stop(Exception):
    pass


def stop_at(epoch):
    def callback(row):
        row["validation"].clear()
        if row["epoch"] == epoch:
            raise Stop

    return callback


def test_a_run_that_a_callback_stopped_resumes_exactly(own_run, signs, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with pytest.raises(Stop):
        fit(
            "bc",
            signs,
            tmp_path,
            network=Signs,
            epochs=8,
            learning_rate=0.05,
            callbacks=[stop_at(3)],
            tensorboard=True,
        )
    rows = []
    run = fit("bc", signs, tmp_path, network=Signs, resume=True, callbacks=[rows.append], tensorboard=True)
    assert (run.metrics, rows) == (own_run.metrics, own_run.metrics[3:])
    torch.testing.assert_close(weights(run), weights(own_run), rtol=0, atol=0)
    points = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("validation/loss")
    assert [point.step for point in points] == [row["updates"] for row in run.metrics]
    assert [point.value for point in points] == pytest.approx(
        [row["validation"]["loss"] for row in run.metrics]
    )


def test_without_tensorboard_the_flag_says_what_to_install(signs, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(MissingExtraError, match=r"rlkit-data\[tensorboard\]"):
        fit("bc", signs, tmp_path / "run", tensorboard=True)
    assert not (tmp_path / "run").exists()


class Mine(PolicyAlgorithm):
    name, config_class, objective = "mine", Config, None

    def __init__(self, config, schema):
        super().__init__(config, schema)
        self.network = nn.Linear(4, 4)
        self.optimizers = [torch.optim.Adam(self.parameters(), 0.05)]
        self.scheduler = torch.optim.lr_scheduler.MultiStepLR(self.optimizers[0], [3, 20])

    def batches(self, dataset, seed):
        return dataset.transitions(128, seed=seed, keep="all", device="cpu")

    def update(self, batch):
        loss = nn.functional.cross_entropy(self.decide(batch["states"], None), batch["actions"].long())
        self.optimizers[0].zero_grad()
        loss.backward()
        self.optimizers[0].step()
        self.scheduler.step()
        return {"loss": loss.detach()}

    def assess(self, dataset):
        return {"size": self.network.weight.norm().item()}

    def decide(self, states, action_masks):
        return self.network((states - 1000) / 50)


class Cautious(BC):
    def decide(self, states, action_masks):
        return super().decide(states, action_masks) - torch.tensor([0, 1e3, 1e3, 1e3])


def test_an_own_algorithm_resumes_with_torchs_optimizer_and_opens_with_its_class(signs, tmp_path, rng):
    whole = fit(Mine, signs, tmp_path / "whole", epochs=4)
    fit(Mine, signs, tmp_path / "resumed", epochs=2)
    resumed = fit(Mine, signs, tmp_path / "resumed", epochs=4, resume=True)
    torch.testing.assert_close(weights(resumed), weights(whole), rtol=0, atol=0)
    states = sign_states(rng, 100)
    expected = nn.functional.linear(torch.tensor(states - 1000) / 50, **weights(whole, "network."))
    np.testing.assert_allclose(load_policy(whole, algorithm=Mine).scores(states), expected, atol=1e-6)
    assert evaluate(Run(whole, algorithm=Mine), dataset=signs)["algorithm"] == "mine"
    with pytest.raises(RunError, match="Pass the class that trained it"):
        load_policy(whole, algorithm=Cautious)


def test_a_subclass_is_never_opened_as_its_base(signs, tmp_path, rng):
    run = fit(Cautious, signs, tmp_path, epochs=1, hidden=4)
    for call in (
        lambda: load_policy(run),
        lambda: load_policy(run, algorithm=BC),
        lambda: fit("bc", signs, run, resume=True),
    ):
        with pytest.raises(RunError, match=r"your own algorithm Cautious.*algorithm=\.\.\."):
            call()
    assert not load_policy(run, algorithm=Cautious).act(sign_states(rng, 50)).any()
