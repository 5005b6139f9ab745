import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

from rlkit_data import DatasetWriter, load_dataset
from rlkit_data.errors import DivergenceError, RunError, SettingError, UnsuitableError
from rlkit_trainers import Run, evaluate, fit, load_policy
from rlkit_trainers.batches.sampling import distinct_steps, thinned_steps
from rlkit_trainers.registry import find_algorithm
from rlkit_trainers.training import loop
from tests.trainers.logs import sign_actions, sign_episodes, sign_log, sign_states, write

SMALL = {
    "bc": {"hidden": 8},
    "world-model": {"hidden": 8, "batch_size": 128},
    "deep-supervision": {"width": 8, "n_sup": 2},
    "unroll": {"hidden": 8},
    "dyna": {"width": 8, "n_sup": 2, "buffer_size": 300},
}


def weights(run, file="weights.safetensors"):
    return {name: values.tobytes() for name, values in safetensors.numpy.load_file(Path(run) / file).items()}


def test_a_run_folder_tells_its_whole_story(sign_run, signs):
    description = json.loads((sign_run.path / "config.json").read_text())
    assert (description["algorithm"], description["config"]["hidden"]) == ("bc", 32)
    assert (description["dataset"]["revision"], description["dataset"]["checksum"]) == (1, signs.checksum)
    assert [row["epoch"] for row in sign_run.metrics] == list(range(1, 16))
    assert (sign_run.path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert {file.suffix for file in sign_run.path.glob("[!.]*")} == {
        ".json",
        ".jsonl",
        ".png",
        ".safetensors",
    }


def test_the_best_weights_are_kept_and_judged_on_held_out_episodes(tmp_path, rng):
    noise = [{"states": rng.normal(size=(30, 8)), "actions": rng.normal(size=(30, 1))} for _ in range(10)]
    run = fit("bc", write(tmp_path / "data", noise), tmp_path / "run", epochs=20, batch_size=32)
    losses = [row["validation"]["loss"] for row in run.metrics]
    result = evaluate(run, dataset=tmp_path / "data")
    assert min(losses) < losses[-1]
    assert (result["split"], result["episodes"], result["loss"]) == (
        "validation",
        1,
        pytest.approx(min(losses)),
    )


def test_the_seed_decides_the_weights(signs, tmp_path):
    first, again, other = (
        fit("bc", signs, tmp_path / str(i), seed=s, epochs=1) for i, s in enumerate([1, 1, 2])
    )
    assert weights(first) == weights(again) != weights(other)


@pytest.mark.parametrize("name", SMALL)
def test_a_run_killed_in_mid_epoch_resumes_exactly(name, signs, tmp_path, monkeypatch):
    whole = fit(name, signs, tmp_path / "whole", epochs=3, seed=4, **SMALL[name])
    algorithm, calls = find_algorithm(name), iter(range(8))
    update = algorithm.update

    def dying(self, batch):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return update(self, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(algorithm, "update", dying)
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        fit(name, signs, tmp_path / "cut", epochs=3, seed=4, **SMALL[name])
    assert len(Run(tmp_path / "cut").metrics) == 1
    resumed = fit(name, signs, tmp_path / "cut", resume=True)
    assert weights(resumed, "checkpoint.safetensors") == weights(whole, "checkpoint.safetensors")
    assert (weights(resumed), resumed.metrics) == (weights(whole), whole.metrics)


def test_a_time_limit_leaves_a_usable_run_that_resumes_on_its_own_revision(tmp_path, rng):
    data = sign_log(tmp_path / "data").url
    run = fit("bc", data, tmp_path / "run", epochs=2, max_minutes=1e-9)
    assert [row["updates"] for row in run.metrics] == [1]
    assert load_policy(run).act(sign_states(rng, 3)).shape == (3,)
    with DatasetWriter(data) as writer:
        writer.add(next(sign_episodes(seed=9)))
    run = fit("bc", data, run, resume=True, epochs=3)
    assert (run.metrics[-1]["epoch"], run.description["dataset"]["revision"]) == (3, 1)


def test_two_processes_train_one_model_and_resume_exactly(signs, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import sys, torch.distributed\n"
        "from rlkit_trainers import fit\n"
        "torch.distributed.init_process_group('gloo')\n"
        "settings = dict(epochs=2, width=8, n_sup=1, schedule='constant')\n"
        "fit('dyna', sys.argv[1], 'whole', **settings)\n"
        "fit('dyna', sys.argv[1], 'cut', max_minutes=1e-9, **settings)\n"
        "fit('dyna', sys.argv[1], 'cut', resume=True)\n"
        "fit('bc', sys.argv[1], 'bc', epochs=30, hidden=32)\n"
    )
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    subprocess.run([sys.executable, *launch, script, signs.url], cwd=tmp_path, check=True)
    assert weights(tmp_path / "cut") == weights(tmp_path / "whole")
    run = Run(tmp_path / "bc")
    assert (run.description["processes"], run.metrics[-1]["updates"]) == (2, 30 * 3)
    assert run.metrics[-1]["validation"]["accuracy"] > 0.85


def test_nothing_stored_is_overwritten(sign_run, signs, corridor, tmp_path):
    before = weights(sign_run)
    with pytest.raises(RunError, match="Pass --resume"):
        fit("bc", signs, sign_run)
    with pytest.raises(RunError, match="its hidden is 32, not 8"):
        fit("bc", signs, sign_run, resume=True, hidden=8)
    with pytest.raises(RunError, match="its dataset checksum"):
        fit("bc", corridor, sign_run, resume=True)
    with pytest.raises(RunError, match="its algorithm is bc, not unroll"):
        fit("unroll", signs, sign_run, resume=True)
    with (
        sign_run.writing(sign_run.description, resume=True),
        pytest.raises(RunError, match="Another process"),
    ):
        fit("bc", signs, sign_run, resume=True)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(RunError, match="not empty"):
        fit("bc", signs, tmp_path, resume=True)
    assert weights(fit("bc", signs, sign_run, resume=True)) == before


def test_init_starts_from_another_runs_weights(sign_run, signs, tmp_path):
    assert weights(
        fit("bc", signs, tmp_path / "a", init=sign_run, hidden=32, epochs=1, learning_rate=0)
    ) == weights(sign_run)
    with pytest.raises(RunError, match="does not fit the network"):
        fit("bc", signs, tmp_path / "b", init=sign_run)


def test_a_nan_loss_stops_with_its_cause(signs, tmp_path):
    episodes = list(sign_episodes(4))
    episodes[2]["states"][5, 1] = np.nan
    with pytest.raises(DivergenceError, match="Field 'states' holds NaN"):
        fit("bc", write(tmp_path / "data", episodes), tmp_path / "a", validation=0)
    with pytest.raises(DivergenceError, match="--learning-rate"):
        fit("bc", signs, tmp_path / "b", learning_rate=1e30)


@pytest.mark.parametrize("name", ["deep-supervision", "dyna", "unroll"])
def test_continuous_actions_are_refused_where_they_do_not_suit(name, tmp_path):
    data = write(tmp_path / "data", [{"states": np.ones((4, 2)), "actions": np.full((4, 1), 0.5)}] * 2)
    with pytest.raises(UnsuitableError, match=f"data does not suit {name}: field 'actions' is continuous"):
        fit(name, data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_sup": 17}, "n_sup is 17. Give a value from 1 to 16"),
        ({"strategy": "first"}, "Choose from last, all, weighted"),
        ({"learning_rate": -1}, "learning_rate is -1"),
        ({"depth": 3}, "no setting 'depth'"),
        ({"device": "abacus"}, "device 'abacus' cannot be used"),
        ({"phase": "value"}, "--init"),
    ],
)
def test_bad_settings_are_named(settings, message, signs, tmp_path):
    with pytest.raises(SettingError, match=message):
        fit("deep-supervision", signs, tmp_path / "run", **settings)


def test_a_damaged_or_newer_run_is_named(sign_run, tmp_path):
    copy = Path(shutil.copytree(sign_run, tmp_path / "run"))
    (copy / "weights.safetensors").write_bytes((copy / "weights.safetensors").read_bytes()[:-9])
    with pytest.raises(RunError, match=r"weights\.safetensors is damaged"):
        load_policy(copy)
    (copy / "config.json").write_text(json.dumps(sign_run.description | {"version": 2}))
    with pytest.raises(RunError, match="newer release"):
        load_policy(copy)
    with pytest.raises(RunError, match="is not a run"):
        load_policy(tmp_path)


def test_repeated_states_count_once_and_do_not_swamp_training(tmp_path, rng):
    episodes = list(sign_episodes())
    for episode in episodes:  # Then the teacher paces, ten times as long, and against its own rule.
        episode["states"] = np.concatenate([episode["states"], np.full((400, 4), 1050, np.float32)])
        episode["actions"], episode["rewards"] = np.append(episode["actions"], [0] * 400), np.zeros(440)
    run = fit("bc", write(tmp_path / "data", episodes), tmp_path / "run", epochs=15, hidden=32)
    assert evaluate(run, dataset=load_dataset(tmp_path / "data")[:5])["steps"] == 5 * 40 + 1
    near = sign_states(rng, 100).clip(1035, 1065)
    assert (load_policy(run).act(near) == sign_actions(near)).mean() > 0.9


def shared_start_log(path, rng, order=1):
    """Every episode starts in the state (4, 4, 4), where 30 of 40 take action 1."""
    episodes = []
    for number in range(40):
        states = np.vstack([[4, 4, 4], rng.normal(size=(3, 3))]).astype(np.float32)
        episodes.append({"states": states, "actions": [int(number >= 10), 0, 1, 0]})
    return write(path, episodes[::order])


@pytest.mark.parametrize("order", [1, -1])
def test_thinning_keeps_the_shares_of_a_repeated_states_actions(order, tmp_path, rng):
    data = shared_start_log(tmp_path / "data", rng, order)
    loader = thinned_steps(data, ["states", "actions"], 32, 0, torch.device("cpu"), keep="all")
    taken = torch.cat([batch["actions"][batch["step"] == 0] for _ in range(150) for batch in loader])
    assert taken.float().mean() == pytest.approx(0.75, abs=0.08)
    assert len(taken) / 150 < 40 / 5
    judged = [batch["actions"][batch["step"] == 0] for batch in distinct_steps(data, ["actions"], "cpu")]
    assert torch.cat(judged).tolist() == [1]


@pytest.mark.parametrize("name", ["bc", "deep-supervision", "dyna", "unroll", "world-model"])
def test_without_thinning_an_epoch_has_every_step(name, tmp_path, rng):
    data, kind = shared_start_log(tmp_path / "data", rng), find_algorithm(name)
    starts = {}
    for thin in (True, False):
        config = kind.config_class(thin=thin, **({"length": 1} if name == "unroll" else {}))
        batches = kind(config, data.schema).batches(data, seed=0)
        starts[thin] = sum(int((batch["step"] == 0).sum()) for batch in batches)
    assert starts[False] == 40 > 2 * starts[True]


@pytest.mark.parametrize(("updates", "batch_size"), [(3, 16), (310, 1000)])
def test_exactly_the_updates_asked_for_are_made(updates, batch_size, tmp_path):
    data = write(tmp_path / "data", sign_episodes(count=2))
    run = fit("bc", data, tmp_path / "run", updates=updates, batch_size=batch_size, hidden=2)
    assert run.metrics[-1]["updates"] == updates
    assert fit("bc", data, run, resume=True).metrics[-1]["updates"] == updates
    assert fit("bc", data, run, resume=True, updates=updates + 2).metrics[-1]["updates"] == updates + 2


def test_a_default_length_that_does_not_suit_is_announced(signs, tmp_path, caplog):
    run = fit("bc", signs, tmp_path, batch_size=1000, hidden=2, max_minutes=1e-6)
    assert run.description["planned_updates"] == 300
    assert "Making 300 updates in 300 epochs, as the usual 1800" in caplog.text
