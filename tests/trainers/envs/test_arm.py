import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from rlkit_data import RlkitError, load_dataset, record
from rlkit_trainers import collect, evaluate
from rlkit_trainers.envs import make_env
from rlkit_trainers.envs.arm import ArmEnv, Limits, SafetyFilter, ShapedReward, Shaping, shape_rewards
from rlkit_trainers.envs.arm.kinematics import hand_position, jacobian
from tests.trainers.logs import write

# The same arm as its URDF gives it: each joint's origin and roll in the frame before, then the flange.
ORIGINS = [
    (0, 0, 0.333),
    (0, 0, 0),
    (0, -0.316, 0),
    (0.0825, 0, 0),
    (-0.0825, 0.384, 0),
    (0, 0, 0),
    (0.088, 0, 0),
]
ROLLS = [0, -90, 90, 90, -90, 90, 90]
TIGHT = Limits(
    joint_low=(-0.3, -0.6, -0.3, -2.5, -0.3, 1.7, 0.5),
    joint_high=(0.3, 0, 0.3, -1.9, 0.3, 2.3, 1.1),
    speed=(0.7, 3, 3, 3, 0, 1 / 3, 3),
    box_low=(0.35, -0.21, 0.3),
    box_high=(0.57, 0.21, 0.73),
)


def oracle_hand(angles):
    position, turn = np.zeros(3), Rotation.identity()
    for origin, roll, angle in zip(ORIGINS, ROLLS, angles, strict=True):
        position, turn = (
            position + turn.apply(origin),
            turn * Rotation.from_euler("XZ", [np.radians(roll), angle]),
        )
    return position + turn.apply([0, 0, 0.107])


def reach(env, state):
    """Straight for the goal."""
    return (10 * np.linalg.pinv(jacobian(env.unwrapped.angles)) @ state[10:]).clip(-3, 3)


def test_the_kinematics_are_the_pandas(rng):
    np.testing.assert_allclose(hand_position(np.zeros(7)), [0.088, 0, 0.926], atol=1e-12)
    for angles in rng.uniform(-3, 3, (10, 7)):
        np.testing.assert_allclose(hand_position(angles), oracle_hand(angles), atol=1e-12)
        slopes = [
            (oracle_hand(angles + nudge) - oracle_hand(angles - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(7)
        ]
        np.testing.assert_allclose(jacobian(angles), np.transpose(slopes), atol=1e-7)


commands = st.lists(st.floats(-4, 4) | st.sampled_from([-3.0, 3.0, 1e300]), min_size=7, max_size=7)
nonsense = st.lists(st.floats(), min_size=7, max_size=7)


@settings(max_examples=30)
@given(
    st.integers(0, 999),
    st.sampled_from([Limits(), TIGHT]),
    st.lists(commands | nonsense, min_size=1, max_size=3),
)
def test_no_executed_action_breaks_a_limit(seed, limits, proposals):
    env = SafetyFilter(ArmEnv(limits))
    env.reset(seed=seed)
    angles = env.unwrapped.angles
    for proposal in proposals:
        for _ in range(15):  # Long enough to press against whatever is in the way.
            *_, info = env.step(proposal)
            executed = info["executed_action"].astype(float)
            angles = angles + 0.05 * executed
            hand = oracle_hand(angles)
            assert (abs(executed) <= limits.speed).all()
            assert (limits.joint_low <= angles).all() and (angles <= limits.joint_high).all()
            assert (limits.box_low <= hand + 1e-12).all() and (hand - 1e-12 <= limits.box_high).all()
    assert info["violations"] == 0
    np.testing.assert_array_equal(env.unwrapped.angles, angles)


@pytest.mark.parametrize(("joint", "speed"), [(6, 2.7), (6, 2.6), (1, 2.0)], ids=["speed", "joint", "box"])
def test_the_bare_arm_counts_each_kind_of_violation(joint, speed):
    env, action = ArmEnv(), speed * np.eye(7)[joint]
    env.reset(seed=0)
    counts = [env.step(action)[-1]["violations"] for _ in range(18 if joint == 6 else 12)]
    assert (counts[0], counts[-1] > 0) == (speed > 2.61, True)


def test_the_filter_spares_safe_actions_slides_along_walls_and_lets_every_goal_be_reached():
    env = make_env("arm-sparse")
    state, _ = env.reset(seed=0)
    np.testing.assert_array_equal(env.step(np.full(7, 0.25))[-1]["executed_action"], 0.25)
    hands = np.array([env.step([0.3, 2, 0, 0, 0, 0, 0])[0][7:10] for _ in range(16)])
    assert hands[-4:, 2].max() < 0.11 and np.linalg.norm(np.diff(hands[-4:], axis=0), axis=1).min() > 0.01
    for seed in range(20):
        (state, _), ended = env.reset(seed=seed), False
        while not ended:
            state, reward, terminated, truncated, info = env.step(reach(env, state))
            ended = terminated or truncated
        assert (reward, terminated, info["is_success"], info["violations"]) == (1, True, True, 0)


def test_the_log_keeps_the_proposed_and_the_executed_action(tmp_path):
    collect(tmp_path, env="arm", policy="random", episodes=1)
    (episode,) = load_dataset(tmp_path)
    assert abs(episode["proposed_actions"]).max() > 2.61 >= abs(episode["actions"]).max()
    angles = np.array([*episode["states"], episode.final_state])[:, :7]
    np.testing.assert_allclose(np.diff(angles, axis=0), 0.05 * episode["actions"], atol=1e-6)
    assert (
        episode.metadata["violations"] == 0 < evaluate("random", env="arm-unsafe", episodes=1)["violations"]
    )


@pytest.mark.parametrize("order", ["outside", "inside", "autoreset"])
def test_shaping_online_and_offline_agree_and_carry_nothing_over(order, tmp_path):
    shaping = Shaping(progress=3, energy=0.1, bonus=7)
    shaped = {
        "outside": ShapedReward(SafetyFilter(ArmEnv()), shaping),
        "inside": SafetyFilter(ShapedReward(ArmEnv(), shaping)),
        "autoreset": ShapedReward(gymnasium.wrappers.Autoreset(SafetyFilter(ArmEnv())), shaping),
    }[order]
    for name, inner in {"online": shaped, "offline": SafetyFilter(ArmEnv())}.items():
        with record(inner, tmp_path / name) as env:
            state, _ = env.reset(seed=0)
            for _ in range(30):
                state, _, ended, _, _ = env.step(reach(env, state))
                if ended:
                    state = (
                        env.step(np.ones(7))[0]
                        if inner is shaped and order == "autoreset"
                        else env.reset()[0]
                    )
    raw = load_dataset(tmp_path / "offline")
    assert [shape_rewards(raw.url, Shaping(progress=100)), shape_rewards(raw.url, shaping)] == [2, 3]
    online, offline = (load_dataset(tmp_path / name) for name in ("online", "offline"))
    assert len(online) > 2 and load_dataset(raw.url, 1).column("rewards").max() == 1
    np.testing.assert_allclose(online.column("rewards"), offline.column("rewards"), atol=1e-12)
    for dataset in (online, offline):
        np.testing.assert_array_equal(dataset.column("raw_rewards"), raw.column("rewards"))
    for episode in online:
        progress = np.linalg.norm(episode["states"][0, 10:]) - np.linalg.norm(episode.final_state[10:])
        expected = 3 * progress - 0.1 * (episode["actions"] ** 2).sum() + 8 * episode["terminations"][-1]
        assert episode["rewards"].sum() == pytest.approx(expected, abs=1e-4)


def test_another_robot_needs_its_own_distance(tmp_path):
    data = write(tmp_path, [{"states": np.array([[3.0], [1.0], [2.0]]), "actions": np.ones((2, 1))}])
    with pytest.raises(RlkitError, match="your own `distance`"):
        shape_rewards(data.url)
    shape_rewards(data.url, Shaping(1, 0.5, distance=lambda states: states[:, 0]))
    assert load_dataset(data.url).column("rewards").tolist() == [1.5, -1.5]
    write(tmp_path, [{"states": np.ones((2, 1)), "actions": np.ones((2, 1))}])
    with pytest.raises(RlkitError, match="no final state"):
        shape_rewards(data.url, Shaping(distance=lambda states: states[:, 0]))
    assert load_dataset(data.url).revision == 3


def test_mistakes_are_named():
    for mistake, message in [
        (lambda: Limits(speed=(1, 2)), "Give 7 numbers"),
        (lambda: Limits(box_low=(1, 1, 1)), "above its high one"),
        (lambda: SafetyFilter(gymnasium.make("Pendulum-v1")), "Wrap an ArmEnv"),
        (lambda: SafetyFilter(ArmEnv(), Limits(box_high=(0.2, 1, 1))).reset(), "outside the workspace box"),
        (lambda: ShapedReward(gymnasium.make("Pendulum-v1")), "not the arm's"),
        (lambda: ArmEnv().step([1, 2]), "Give 7 velocities"),
    ]:
        with pytest.raises(RlkitError, match=message):
            mistake()
