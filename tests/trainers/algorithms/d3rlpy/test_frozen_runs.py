"""Saved runs must keep loading, and keep their answers. Never regenerate `frozen/v1`."""

import json
from pathlib import Path

import numpy as np
import pytest

from rlkit_trainers import load_policy

pytest.importorskip("d3rlpy")
FROZEN = Path(__file__).parent / "frozen" / "v1"


@pytest.mark.parametrize("name", ["cql", "dt", "iql"])
def test_a_version_1_run_gives_the_answers_it_gave(name):
    case, policy = json.loads((FROZEN / name / "expected.json").read_text()), load_policy(FROZEN / name)
    answer = policy.probabilities if name == "cql" else policy.act
    np.testing.assert_allclose(answer(np.array(case["states"])), case["answers"], atol=1e-4)
