import numpy as np
import pytest

from rlkit_data import check
from rlkit_schemas import MultiDiscrete, Schema
from rlkit_schemas.named import bomberman
from tests.episodes import make_episode, teacher_episode, write
from tests.running import cli, cli_json


@pytest.fixture
def findings(tmp_path):
    return lambda episodes, **options: {
        f.code: f.episodes for f in check(write(tmp_path, episodes, **options))
    }


def healthy(count=6):
    return [make_episode(seed, 5 + seed) for seed in range(count)]


def discounted(rewards, gamma):
    return np.array(
        [sum(gamma**k * r for k, r in enumerate(rewards[t:])) for t in range(len(rewards))], np.float32
    )


def with_rewards(make, count=12):
    rng = np.random.default_rng(0)
    lengths = rng.integers(40, 160, count)
    return [make_episode(seed, n, rewards=make(rng, n)) for seed, n in enumerate(lengths)]


def test_healthy_data_has_no_finding(findings):
    assert findings(healthy()) == {}


def test_zero_rewards_concern_the_whole_dataset(findings):
    episodes = [episode | {"rewards": 0 * episode["rewards"]} for episode in healthy(3)]
    assert findings(episodes) == {"zero-rewards": [0, 1, 2]}
    assert findings([make_episode(9, 30)]) == {}


TRUE_REWARDS = {
    "one a step": lambda rng, n: np.ones(n),
    "minus one a step": lambda rng, n: -np.ones(n),
    "a win at the end": lambda rng, n: np.eye(n)[-1] * rng.choice([-1, 1]),
    "rare events": lambda rng, n: rng.choice([0.05, -0.2, 5, 50], n, p=[0.8, 0.1, 0.08, 0.02]),
    "noise": lambda rng, n: rng.normal(size=n),
    "noise around one": lambda rng, n: rng.normal(1, 0.5, n),
}
LOOKALIKES = {
    "a swing": lambda rng, n: -((np.pi * np.sin(np.arange(n) / 9 + rng.random() * 6)) ** 2),
    "a decaying error": lambda rng, n: -rng.uniform(1, 5) * 0.95 ** np.arange(n),
    "a slow drift": lambda rng, n: 3 + np.cumsum(rng.normal(0, 0.1, n)),
    "steps from the goal": lambda rng, n: -np.abs(np.cumsum(rng.choice([1, 1, -1], n))[::-1] - 1.0),
    "a noisy approach": lambda rng, n: -np.abs(np.cumsum(rng.normal(0.1, 0.1, n))[::-1]),
    "a growing speed": lambda rng, n: np.arange(n) * 0.5,
    "a saturating speed": lambda rng, n: 4 * (1 - 0.9 ** np.arange(n)) + rng.normal(0, 0.05, n),
}


@pytest.mark.parametrize("kind", [*TRUE_REWARDS, *LOOKALIKES])
def test_true_rewards_are_not_taken_for_returns(findings, kind):
    assert "returns-as-rewards" not in findings(with_rewards((TRUE_REWARDS | LOOKALIKES)[kind]))


@pytest.mark.parametrize("gamma", [0.9, 0.99, 1])
@pytest.mark.parametrize("kind", TRUE_REWARDS)
def test_returns_are_found(findings, kind, gamma):
    found = findings(with_rewards(lambda rng, n: discounted(TRUE_REWARDS[kind](rng, n), gamma)))
    constant = kind == "a win at the end" and gamma == 1  # The same as one reward a step.
    assert found.get("returns-as-rewards") == (None if constant else list(range(12)))


def test_returns_in_some_episodes_only(findings):
    episodes = with_rewards(TRUE_REWARDS["rare events"])
    for number in (2, 7):
        episodes[number]["rewards"] = discounted(episodes[number]["rewards"], 0.97)
    assert findings(episodes)["returns-as-rewards"] == [2, 7]


def test_actions_that_their_masks_forbid(findings):
    episodes = [
        episode | {"action_masks": np.eye(4, dtype=bool)[episode["actions"]]} for episode in healthy()
    ]
    episodes[1]["action_masks"][2] ^= True
    for hidden in episodes[3:5]:
        hidden["action_masks"][0], hidden["actions"][0] = [True, False, False, False], -1
        hidden["action_known"] = hidden["actions"] >= 0
    episodes[4]["action_masks"][0] = False
    assert findings(episodes) == {"illegal-action": [1, 4]}


@pytest.mark.parametrize(("counts", "expected"), [((2, 3), [1, 2, 3]), ((2, 2), [1])])
def test_masks_of_multi_discrete_actions(findings, counts, expected):
    """A mask of 4 for (2, 2) may be over the combinations, so only an empty one is sure to be wrong."""
    actions = np.array([[0, 1]] * 5)
    episodes = [
        make_episode(n, actions=actions, action_masks=np.ones((5, sum(counts)), bool)) for n in range(4)
    ]
    episodes[1]["action_masks"][2] = False
    episodes[2]["action_masks"][2, :2] = False
    episodes[3]["action_masks"][2, 3] = False
    assert findings(episodes, schema=Schema({}, MultiDiscrete(counts)))["illegal-action"] == expected


def test_a_bomberman_move_into_a_crate(findings):
    episodes = [teacher_episode(seed, 6 + seed) for seed in range(3)]
    for episode, crate in zip(episodes, [(2, 1), (1, 2), (0, 1)], strict=True):
        episode["states"][:, 1] = 0
        episode["states"][:, 1, *crate] = 1
        episode["teacher_actions"][3] = 2  # DOWN, to (1, 2)
    assert findings(episodes, schema=bomberman())["illegal-action"] == [1]


def test_duplicates_non_finite_states_early_ends_and_constants(findings):
    episodes = healthy()
    episodes[1]["states"][2, 0] = np.inf
    episodes[2]["states"] = np.concatenate([episodes[2]["states"], np.full((1, 3), np.nan, np.float32)])
    episodes[3]["terminations"][1] = True
    for episode in episodes:
        episode["states"][:, 2] = 4
    assert findings([*episodes, episodes[0]]) == {
        "non-finite-state": [1, 2],
        "early-done": [3],
        "duplicate-episode": [0, 6],
        "constant-feature": list(range(7)),
    }


@pytest.mark.parametrize(
    ("terminated", "expected"), [(True, {"unmarked-time-limit": [6, 7, 8, 9]}), (False, {})]
)
def test_a_pile_at_the_longest_length(findings, terminated, expected):
    assert findings([*healthy(), *(make_episode(seed, 50, terminated) for seed in range(4))]) == expected


def test_the_command_names_episodes_and_says_what_to_do(tmp_path):
    write(tmp_path, [make_episode(), make_episode(1, 7, terminations=np.ones(7))])
    (finding,) = cli_json("check", tmp_path)["findings"]
    assert finding.keys() == {"code", "severity", "message", "episodes"}
    assert "error: early-done, in episodes 1" in cli("check", tmp_path, "--strict", status=1).stdout
    assert "episode 1, step 0" in finding["message"] and "Cut them" in finding["message"]
