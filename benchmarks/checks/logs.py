"""Sound logs of Gymnasium's tasks under many kinds of policy, and the same logs with a fault."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import gymnasium
import numpy as np

from rlkit_data import Episode, build_episode
from rlkit_data.recording.spaces import env_schema

Expert = Callable[[np.ndarray], np.ndarray | int]

_LONGEST_EPISODE, _MOST_EPISODES = 300, 40
_TRAINING_STEPS = 8000


def _swing_up(state: np.ndarray) -> np.ndarray:
    cos, sin, speed = state
    if cos > 0.85:
        return np.array([-10 * sin - 2 * speed])
    return np.array([speed * (15 * (1 - cos) - speed**2 / 2)])


EXPERTS: dict[str, Expert] = {
    "CartPole-v1": lambda state: int(state @ [0.1, 0.5, 10, 2] > 0),
    "Pendulum-v1": _swing_up,
    "Acrobot-v1": lambda state: 2 * int(state[5] - state[4] > 0),
    "MountainCar-v0": lambda state: 2 * int(state[1] > 0),
    "MountainCarContinuous-v0": lambda state: np.tanh([100 * state[1] + 0.1]),
    "InvertedPendulum-v5": lambda state: np.array([state @ [0.3, 6, 0.5, 0.8]]),
}


@dataclass(frozen=True)
class Policy:
    """An expert with its disturbances.

    Attributes:
        random: the share of random actions.
        noise: added to continuous actions, in half ranges.
        repeat: how many steps a choice is held.
        smoothing: the weight of the last action in a continuous one.
        sensor: noise in the states that are seen and logged, in deviations of a step.
    """

    random: float = 0
    noise: float = 0
    repeat: int = 1
    smoothing: float = 0
    sensor: float = 0


POLICIES = {
    "random": Policy(random=1),
    "random, repeated": Policy(random=1, repeat=4),
    "random, smooth": Policy(random=1, smoothing=0.8),
    "noisy expert": Policy(random=0.2),
    "expert with slight noise": Policy(random=0.01, noise=0.05),
    "expert": Policy(),
    "expert, repeated": Policy(repeat=2),
    "expert, smooth": Policy(smoothing=0.5),
    "expert with a noisy sensor": Policy(sensor=1),
}


def logs_of(task: str, seed: int, steps: int) -> dict[str, list[Episode]]:
    """For each policy that suits the task, about `steps` steps, or fewer if its episodes are short."""
    env = gymnasium.make(
        task, max_episode_steps=min(gymnasium.spec(task).max_episode_steps or 200, _LONGEST_EPISODE)
    )
    random = np.random.default_rng(seed)
    env.action_space.seed(seed)
    env.reset(seed=seed)
    expert = EXPERTS.get(task) or _trained(env, random)
    is_real = np.asarray(env.reset()[0]).dtype.kind == "f"
    is_box = isinstance(env.action_space, gymnasium.spaces.Box)
    usual = np.diff(_play(env, expert, Policy(), random, 0)["states"], axis=0).std(axis=0) if is_real else 0
    logs: dict[str, list[Episode]] = {}
    for name, policy in POLICIES.items():
        if (is_box or not policy.smoothing) and (is_real or not policy.sensor):
            log = logs[name] = []
            while sum(episode.num_steps for episode in log) < steps and len(log) < _MOST_EPISODES:
                log.append(_play(env, expert, policy, random, policy.sensor * usual))
    return logs


def shifted(episode: Episode, rows: int) -> Episode:
    """With actions that are late by `rows`, or early if that is negative."""
    return replace(episode, fields={**episode.fields, "actions": np.roll(episode["actions"], rows, axis=0)})


def beginning(log: Sequence[Episode], steps: int) -> list[Episode]:
    """Its first `steps` steps."""
    starts = np.cumsum([0, *(episode.num_steps for episode in log)])
    return [
        joined([episode], steps - start) for episode, start in zip(log, starts, strict=False) if start < steps
    ]


def joined(episodes: Sequence[Episode], steps: int | None = None) -> Episode:
    names = "states", "actions", "rewards"
    fields = {name: np.concatenate([episode[name] for episode in episodes])[:steps] for name in names}
    return build_episode(fields, schema=episodes[0].schema)


def _play(
    env: gymnasium.Env, expert: Expert, policy: Policy, random: np.random.Generator, blur: np.ndarray | float
) -> Episode:
    space, states, actions, rewards = env.action_space, [], [], []
    state, done = env.reset()[0], False
    while not done:
        state = np.asarray(state) + (blur * random.normal(size=len(state)) if policy.sensor else 0)
        if len(actions) % policy.repeat == 0:
            action = space.sample() if random.random() < policy.random else expert(state)
        if isinstance(space, gymnasium.spaces.Box):
            action = np.clip(
                action + policy.noise * space.high * random.normal(size=space.shape), space.low, space.high
            )
            if actions and policy.smoothing:
                action = policy.smoothing * actions[-1] + (1 - policy.smoothing) * action
        states.append(state)
        actions.append(action)
        state, reward, terminated, truncated, _ = env.step(action)
        rewards.append(reward)
        done = terminated or truncated
    fields = {"states": np.array(states), "actions": np.array(actions), "rewards": np.array(rewards, float)}
    return build_episode(fields, schema=env_schema(env))


def _trained(env: gymnasium.Env, random: np.random.Generator) -> Expert:
    """The best that a short random search finds: a table for numbered states, or else one layer of tanh."""
    space, size = env.action_space, gymnasium.spaces.flatdim(env.observation_space)
    is_box = isinstance(space, gymnasium.spaces.Box)

    def expert_of(weights: np.ndarray) -> Expert:
        def act(state: np.ndarray) -> np.ndarray | int:
            seen = (
                state if state.dtype.kind == "f" else gymnasium.spaces.flatten(env.observation_space, state)
            )
            scores = weights @ np.append(seen, 1)
            return space.high * np.tanh(scores) if is_box else int(scores.argmax())

        return act

    best, record, steps = np.zeros((gymnasium.spaces.flatdim(space), size + 1)), -np.inf, 0
    while steps < _TRAINING_STEPS:
        weights = best + random.normal(0, 0.6 / np.sqrt(size), best.shape)
        episode = _play(env, expert_of(weights), Policy(), random, 0)
        steps += episode.num_steps + 10
        if episode["rewards"].sum() > record:
            best, record = weights, episode["rewards"].sum()
    return expert_of(best)
