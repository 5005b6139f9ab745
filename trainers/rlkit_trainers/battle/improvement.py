"""Doing better than the logged players: a critic learns what each action is worth, and tilts the clone.

A result comes once in a battle and is mostly luck. The lead L(s), the win head's log-odds from HP alone,
moves at every decision, so that is what the critic goes by:

    V(s) = L(s) + prospects(s)
    Q(s, a) = V(s) + advantages(s, a) - sum over b of clone(b | s) * advantages(s, b)

Q is fitted to L(s') + discount * prospects(s'). The policy is clone(a | s) * exp(weight * Q(s, a)), which is
what advantage-weighted cloning aims at (Peng et al., arXiv:1910.00177). Weighting each step by its own
advantage would also reward its luck; a fitted advantage averages that out.
"""

import torch

from rlkit_trainers.algorithms.imitation import Labels
from rlkit_trainers.battle.network import Outputs
from rlkit_trainers.networks.actions import mask_logits

_DISCOUNT = 0.9
_LEAD_UNIT = 0.4  # In an even battle, about the return that one unit of log-odds is worth.


def tilted(outputs: Outputs, weight: float) -> torch.Tensor:
    """[B, A], the logits of the improved policy."""
    return outputs.actions if outputs.advantages is None else outputs.actions + weight * outputs.advantages


def critic_errors(
    now: Outputs, later: tuple[torch.Tensor, torch.Tensor], goes_on: torch.Tensor, labels: Labels
) -> torch.Tensor:
    """[B]: Q less its target. Where the log hides the action, V stands in for Q.

    Args:
        later: the win head's logits and the prospects, for the next states.
        goes_on: [B], 0 where the battle ended with this step, else 1.
    """
    assert now.prospects is not None and now.advantages is not None
    clone = mask_logits(now.actions.detach(), labels.action_masks).softmax(dim=1)
    taken = now.advantages.gather(1, labels.indices[:, None])[:, 0] - (clone * now.advantages).sum(dim=1)
    target = _LEAD_UNIT * (later[0] - now.wins) + _DISCOUNT * goes_on * later[1]
    return now.prospects + taken * labels.usable - target.detach()
