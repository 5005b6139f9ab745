"""Runs that an earlier release saved must keep loading, and keep giving the same answers.

Never regenerate `frozen/v1`. A change that breaks this test must keep the old network loadable.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from rlkit_trainers import load_policy, load_world_model

FROZEN = Path(__file__).parent / "frozen" / "v1"


@pytest.mark.parametrize(
    "run", sorted(path for path in FROZEN.iterdir() if path.is_dir()), ids=lambda path: path.name
)
def test_a_version_1_run_gives_the_answers_it_gave(run):
    case = json.loads((run / "expected.json").read_text())
    states = np.array(case["states"], np.float32)
    if "probabilities" in case:
        policy = load_policy(run)
        np.testing.assert_allclose(policy.probabilities(states), case["probabilities"], atol=1e-4)
        np.testing.assert_allclose(
            policy.probabilities(states, None, states[::-1]), case["with_previous"], atol=1e-4
        )
    elif "actions" in case:
        np.testing.assert_allclose(load_policy(run).act(states), case["actions"], atol=1e-4)
    else:
        next_states, rewards = load_world_model(run).predict(states, np.array([0, 1]))
        np.testing.assert_allclose(next_states, case["next_states"], atol=1e-3)
        np.testing.assert_allclose(rewards, case["rewards"], atol=1e-3)
