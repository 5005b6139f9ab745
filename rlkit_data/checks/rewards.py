"""Spotting rewards that are really returns: r[t] = x[t] + g * r[t + 1], for true rewards x and a discount g.

Any series can be written so, and three things make it suspect:
1. another field of the episode is that x;
2. for one g, x takes a few exact values while r takes many;
3. over the dataset, x is uncorrelated noise, and r shrinks to the size of x at the end of each episode.
"""

from collections import Counter

import numpy as np

from rlkit_data.episode import STANDARD_FIELDS, Episode

_PRECISION = 1e-5  # relative to the largest reward; a little coarser than a float32 recursion
_DISCOUNTS = 0.5, 1.0001
_LEAST_VALUES = 8
_FEW_VALUES = 8
_LEAST_NOISY_EPISODES = 5
_MOST_NOISY_STEPS = 1_000_000


class ReturnsAsRewards:
    def __init__(self) -> None:
        self._evidence: dict[int, str] = {}
        self._cleared: list[int] = []
        self._too_short: list[int] = []
        self._sample: list[np.ndarray] = []
        self._sampled_steps = 0

    def see(self, index: int, episode: Episode) -> None:
        rewards = episode["rewards"].astype(float)
        if not rewards.any():
            return
        rewards, scale = rewards / np.abs(rewards).max(), np.abs(rewards).max()
        if evidence := _sum_of_field(episode, rewards, scale) or _sum_of_few_values(rewards):
            self._evidence[index] = evidence
        elif len(rewards) <= 2 * _LEAST_VALUES:
            self._too_short.append(index)
        else:
            self._cleared.append(index)
        if len(rewards) > _LEAST_VALUES and self._sampled_steps < _MOST_NOISY_STEPS:
            self._sample.append(rewards * scale)
            self._sampled_steps += len(rewards)

    def verdict(self) -> tuple[list[int], str]:
        """The episodes, and why. Those too short to judge go with the majority."""
        if len(self._evidence) > len(self._cleared):
            return sorted([*self._evidence, *self._too_short]), _commonest(self._evidence)
        if self._evidence:
            return list(self._evidence), _commonest(self._evidence)
        evidence = _sum_of_noise(self._sample)
        return (sorted(self._cleared + self._too_short), evidence) if evidence else ([], "")


def _sum_of_field(episode: Episode, rewards: np.ndarray, scale: float) -> str | None:
    later = rewards[1:]
    if np.count_nonzero(later) < 3:
        return None
    for name, steps in episode.items():
        if (
            name in STANDARD_FIELDS
            or getattr(steps, "shape", None) != rewards.shape
            or steps.dtype.kind != "f"
        ):
            continue
        with np.errstate(all="ignore"):
            rest = rewards - steps / scale
            discount = rest[:-1] @ later / (later @ later)
            exact = np.abs(rest - discount * np.append(later, 0)).max() < _PRECISION
        if exact and _DISCOUNTS[0] <= discount <= _DISCOUNTS[1]:
            return f"rewards[t] = {name}[t] + {discount:.4g} * rewards[t + 1]"
    return None


def _sum_of_few_values(rewards: np.ndarray) -> str | None:
    # One step for each distinct reward, as a teacher that paces makes returns repeat too.
    _, steps = np.unique(np.round(rewards[:-1] / (30 * _PRECISION)), return_index=True)
    if len(steps) < _LEAST_VALUES or (discount := _commonest_ratio(rewards)) is None:
        return None
    true = rewards[:-1] - discount * rewards[1:]
    if _share_of_commonest(true[steps], min(_FEW_VALUES, len(steps) // 4)) < 0.6:
        return None
    if discount > 0.9995:  # Without a discount, a score so far or a distance to the goal look much the same.
        is_distance = rewards.max() <= 0 and true.min() < -_PRECISION and true.max() > _PRECISION
        if is_distance or abs(rewards[-1]) > np.abs(true).max() + _PRECISION:
            return None
    return f"rewards[t] - {discount:.4g} * rewards[t + 1] takes only a few values"


def _commonest_ratio(rewards: np.ndarray) -> float | None:
    """Wherever x[t] = x[t + k], the ratio (r[t] - r[t + k]) / (r[t + 1] - r[t + k + 1]) is g."""
    changes = [rewards[:-lag] - rewards[lag:] for lag in (1, 2, 3)]
    above, below = np.concatenate([c[:-1] for c in changes]), np.concatenate([c[1:] for c in changes])
    clear = np.abs(below) > 30 * _PRECISION
    ratios = np.sort(above[clear] / below[clear])
    ratios = ratios[(ratios >= _DISCOUNTS[0]) & (ratios <= _DISCOUNTS[1])]
    return float(np.median(ratios[_densest(ratios, 5e-4)])) if len(ratios) >= 3 else None


def _densest(ordered: np.ndarray, width: float) -> slice:
    """The longest run of sorted values that lie within `width` of one another."""
    ends = np.searchsorted(ordered, ordered + width)
    start = int(np.argmax(ends - np.arange(len(ordered))))
    return slice(start, ends[start])


def _share_of_commonest(values: np.ndarray, count: int) -> float:
    """The share of values that equal one of the `count` commonest."""
    remaining = np.sort(values)
    for _ in range(count):
        if len(remaining):
            remaining = np.delete(remaining, _densest(remaining, _PRECISION))
    return 1 - len(remaining) / len(values)


def _sum_of_noise(episodes: list[np.ndarray]) -> str | None:
    if len(episodes) < _LEAST_NOISY_EPISODES:
        return None
    now, later = np.concatenate([r[:-1] for r in episodes]), np.concatenate([r[1:] for r in episodes])
    if not 0 < later.std() < 1e100:
        return None
    discount = np.cov(now, later)[0, 1] / later.var(ddof=1)
    true = now - discount * later
    is_distance = discount > 0.995 and now.max() <= 0
    if not 0.8 <= discount <= 1.005 or is_distance or true.std() < _PRECISION * now.std():
        return None
    last = np.array([rewards[-1] for rewards in episodes])
    spread = np.sqrt(np.mean((last - true.mean()) ** 2))  # of the last rewards, around the mean of x
    ends_as_true = 0.5 * true.std() < spread < min(1.6 * true.std(), 0.6 * now.std())
    if ends_as_true and abs(np.corrcoef(true[:-1], true[1:])[0, 1]) < 0.2:
        return f"rewards[t] - {discount:.3g} * rewards[t + 1] is noise, as small as each last reward"
    return None


def _commonest(evidence: dict[int, str]) -> str:
    return Counter(evidence.values()).most_common(1)[0][0]
