"""Exact planning in a finite MDP that is given, or estimated from a dataset. Nothing here needs torch."""

from rlkit_trainers.tabular.estimation import estimate_mdp
from rlkit_trainers.tabular.mdp import FiniteMDP
from rlkit_trainers.tabular.planning import Solution, policy_evaluation, policy_iteration, value_iteration

__all__ = [
    "FiniteMDP",
    "Solution",
    "estimate_mdp",
    "policy_evaluation",
    "policy_iteration",
    "value_iteration",
]
