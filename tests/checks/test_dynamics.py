"""The checks that model how states change: shifted actions and hidden resets."""

import gymnasium
import numpy as np
import pytest

from rlkit_data import DatasetWriter, check, load_dataset
from rlkit_schemas import Discrete, Schema

CODES = ("shifted-actions", "hidden-reset")


def balance(state):
    return int(state @ [0.1, 0.5, 10, 2] > 0)


def played(task, count=6, expert=None, random=1.0, steps=100, sensor=0.0):
    env, rng = gymnasium.make(task, max_episode_steps=steps), np.random.default_rng(5)
    env.action_space.seed(5)
    episodes = []
    for number in range(count):
        states, actions, done = [], [], False
        state = env.reset(seed=number)[0]
        while not done:
            states.append(state + rng.normal(0, sensor, len(state)) if sensor else state)
            actions.append(env.action_space.sample() if rng.random() < random else expert(states[-1]))
            state, _, terminated, truncated, _ = env.step(actions[-1])
            done = terminated or truncated
        episodes.append({"states": np.array(states), "actions": np.array(actions)})
    return episodes


def shifted(episode, rows):
    return episode | {"actions": np.roll(episode["actions"], rows, axis=0)}


def joined(episodes):
    return {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}


@pytest.fixture
def found(tmp_path_factory):
    def run(episodes, sources=None, schema=None):
        path = tmp_path_factory.mktemp("log")
        with DatasetWriter(path, schema) as writer:
            for number, episode in enumerate(episodes):
                writer.add(episode, {"source": str(sources[number] if sources else number)})
        return {finding.code: finding for finding in check(load_dataset(path)) if finding.code in CODES}

    return run


LOGS = {
    "Acrobot": lambda: played("Acrobot-v1"),
    "Pendulum": lambda: played("Pendulum-v1"),
    "MountainCarContinuous": lambda: played("MountainCarContinuous-v0"),
    "CartPole, noisy expert": lambda: played("CartPole-v1", expert=balance, random=0.2),
    "CartPole, expert": lambda: played("CartPole-v1", expert=balance, random=0),
}


@pytest.mark.parametrize("log", LOGS)
def test_late_and_early_actions_are_found_with_their_fix(found, log):
    episodes = LOGS[log]()
    assert found(episodes) == {}
    for rows, words in ((1, ["late", "--layout leading"]), (-1, ["early", "--layout steps"])):
        (finding,) = found([shifted(episode, rows) for episode in episodes]).values()
        assert (finding.code, finding.episodes) == ("shifted-actions", list(range(6)))
        assert all(word in finding.message for word in words)


def test_one_short_episode_is_enough(found):
    (episode,) = played("Pendulum-v1", 1, steps=40)
    assert found([shifted(episode, 1)])["shifted-actions"].episodes == [0]


@pytest.mark.parametrize("shifts", [(0, 1, 0, 0), (1, 1, 0, 1), (0, 1, 0, -1)])
def test_only_the_shifted_files_are_named_with_even_their_shortest_episodes(found, shifts):
    episodes = played("Pendulum-v1", 12, steps=40)
    episodes[::3] = [{name: steps[:3] for name, steps in episode.items()} for episode in episodes[::3]]
    files = [number // 3 for number in range(12)]
    mixed = [shifted(episode, shifts[file]) for episode, file in zip(episodes, files, strict=True)]
    assert found(mixed, files)["shifted-actions"].episodes == [n for n in range(12) if shifts[files[n]]]


def test_faults_outside_the_sample_are_found(found, monkeypatch):
    monkeypatch.setattr("rlkit_data.checks.features._SAMPLE_EPISODES", 12)
    monkeypatch.setattr("rlkit_data.checks.features._WINDOW_STEPS", 64)
    episodes = played("MountainCarContinuous-v0", 61, steps=70)
    episodes[41], episodes[7] = shifted(episodes[41], 1), joined([episodes[7], episodes.pop()])
    findings = found(episodes)
    assert [findings[code].episodes for code in CODES] == [[41], [7]]


def thermostat(rng):
    """The next action is an exact function of the next state, and so of the change."""
    heat = [0.0]
    for _ in range(200):
        heat.append(0.8 * heat[-1] + rng.normal())
    return {"states": np.array(heat)[:, None], "actions": -0.5 * np.array(heat)[:, None]}


SOUND = {
    "a thermostat": lambda: [thermostat(np.random.default_rng(seed)) for seed in range(4)],
    "an expert with a noisy sensor": lambda: played("CartPole-v1", expert=balance, random=0, sensor=0.02),
    "a car that hits the wall": lambda: played("MountainCar-v0", 2, lambda s: 2 * int(s[1] > 0), 0, 200),
    "a cliff that leads back to the start": lambda: played("CliffWalking-v0"),
    "slippery ice": lambda: played("FrozenLake-v1", 150),
    "steps of their own": lambda: played("Pendulum-v1", 20, steps=1),
}


@pytest.mark.parametrize("log", SOUND)
def test_lookalikes_are_no_fault(found, log):
    assert found(SOUND[log]()) == {}


def test_a_mask_shows_that_the_next_action_was_forced(found):
    """The clock stands still before a forced action, so that action seems to have stopped it."""
    forced = np.random.default_rng(0).random(300) < 0.3
    episode = {"states": np.cumsum(~forced).astype(float), "actions": forced.astype(int)}
    assert "shifted-actions" in found([episode])
    assert found([episode | {"action_masks": np.eye(2, dtype=bool)[episode["actions"]]}]) == {}


def walk(rng, steps=60):
    """A bright square that the actions move over a picture, beside a reading that means nothing."""
    actions = rng.integers(4, size=steps)
    moves = np.array([(0, 2), (0, -2), (2, 0), (-2, 0)])[actions]
    pictures = np.zeros((steps, 84, 84, 3), np.uint8)
    for picture, (row, column) in zip(pictures, 40 + moves.cumsum(axis=0) - moves, strict=True):
        picture[row : row + 4, column : column + 4, 1] = 255
    return {"states": {"camera": pictures, "noise": rng.normal(size=(steps, 2))}, "actions": actions}


def test_pictures_in_dict_states_with_hidden_actions(found):
    episodes = [walk(np.random.default_rng(seed)) for seed in range(3)]
    assert found(episodes) == {}
    known = np.arange(60) % 9 > 0
    late = [
        e | {"actions": np.where(known, np.roll(e["actions"], 1), -1), "action_known": known}
        for e in episodes
    ]
    assert found(late, schema=Schema({}, Discrete(4)))["shifted-actions"].episodes == [0, 1, 2]


@pytest.mark.parametrize("log", LOGS)
def test_joined_episodes_are_found_at_their_step(found, log):
    episodes = LOGS[log]()
    (finding,) = found([*episodes[2:4], joined(episodes[:2]), *episodes[4:]]).values()
    assert (finding.code, finding.episodes) == ("hidden-reset", [2])
    assert f"at 1 step, first in episode 2, step {len(episodes[0]['actions'])}." in finding.message


def test_a_log_with_no_ends_gets_its_time_limit(found):
    assert "--time-limit 100 " in found([joined(played("Pendulum-v1"))])["hidden-reset"].message
    message = found([joined(played("CartPole-v1", 20))])["hidden-reset"].message
    assert "at 19 steps" in message and "--map KEY=terminations" in message


def test_a_flagged_end_is_not_hidden_and_wild_states_do_no_harm(found, recwarn):
    episode = joined(played("MountainCarContinuous-v0"))
    episode["truncations"] = np.arange(600) % 100 == 99
    episode["states"][[5, 150], 0] = np.nan, np.inf
    assert found([episode]) == {}
    assert list(found([shifted(episode, 1)])) == ["shifted-actions"]
    assert not recwarn
