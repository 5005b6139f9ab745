import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlkit_data import returns

numbers = st.floats(-10, 10)
episodes = st.lists(
    st.tuples(st.lists(st.tuples(numbers, numbers), min_size=1, max_size=6), numbers, st.booleans()),
    min_size=1,
    max_size=4,
)


def flat(log):
    """Each episode is ([(reward, value), ...], the final state's value, whether it terminated)."""
    rows = [
        (reward, terminated and t == len(steps) - 1, not terminated and t == len(steps) - 1, value, following)
        for steps, final, terminated in log
        for t, ((reward, value), following) in enumerate(
            zip(steps, [v for _, v in steps[1:]] + [final], strict=True)
        )
    ]
    return map(np.array, zip(*rows, strict=True))


def n_step_return(episode, t, n, gamma):
    steps, final, terminated = episode
    k = min(n, len(steps) - t)
    bootstrap = steps[t + k][1] if t + k < len(steps) else 0 if terminated else final
    return sum(gamma**i * steps[t + i][0] for i in range(k)) + gamma**k * bootstrap


def lambda_return(episode, t, gamma, lam):
    left = len(episode[0]) - t
    weights = [(1 - lam) * lam ** (n - 1) for n in range(1, left)] + [lam ** (left - 1)]
    return sum(weight * n_step_return(episode, t, n, gamma) for n, weight in enumerate(weights, 1))


@given(episodes, st.floats(0, 1), st.floats(0, 1), st.integers(1, 7))
def test_every_return_equals_its_definition(log, gamma, lam, n):
    rewards, terminations, truncations, values, next_values = flat(log)
    steps = [(episode, t) for episode in log for t in range(len(episode[0]))]
    given = rewards, terminations, truncations
    lambdas = np.array([lambda_return(*step, gamma, lam) for step in steps])
    for actual, expected in [
        (returns.n_step(*given, next_values, gamma, n), [n_step_return(*step, n, gamma) for step in steps]),
        (
            returns.monte_carlo(*given, gamma, next_values),
            [n_step_return(*step, 99, gamma) for step in steps],
        ),
        (returns.monte_carlo(*given, gamma), [n_step_return((e[0], 0, 1), t, 99, gamma) for e, t in steps]),
        (returns.td_lambda(*given, next_values, gamma, lam), lambdas),
        (returns.gae(*given, values, next_values, gamma, lam), lambdas - values),
    ]:
        np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_a_value_after_a_termination_is_never_read():
    arguments = [1, 1], [False, True], [False, False]
    assert returns.n_step(*arguments, [0, np.nan], 0.5, 2).tolist() == [1.5, 1]
    assert returns.gae(*arguments, [0, 0], [0, np.nan], 0.5, 1).tolist() == [1.5, 1]


def test_wrong_shapes_and_discounts_are_refused():
    with pytest.raises(ValueError, match="terminations has shape"):
        returns.monte_carlo([1, 2], [True], [False, False], 0.9)
    with pytest.raises(ValueError, match="gamma is 99"):
        returns.monte_carlo([1], [True], [False], 99)


def test_streaming_moments_survive_a_large_mean():
    rows = 1e9 + np.random.default_rng(0).normal(size=(1000, 2)) * [1, 0]
    moments = returns.Moments.of(np.split(rows, [0, 1, 300]))
    np.testing.assert_allclose(moments.std, rows.std(axis=0), rtol=1e-6)
    assert moments.count == 1000 and not moments.normalise(rows)[:, 1].any()
