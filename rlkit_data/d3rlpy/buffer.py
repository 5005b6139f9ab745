"""What `Dataset.to_d3rlpy` returns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np
from d3rlpy import dataset as d3
from d3rlpy.models import EncoderFactory

from rlkit_data.d3rlpy.episodes import Episodes
from rlkit_data.d3rlpy.translation import FLOAT, Translation
from rlkit_data.errors import RlkitError
from rlkit_data.loader.options import Batch, LoaderOptions
from rlkit_data.loader.plan import FOLLOWING_ACTIONS
from rlkit_data.store.readable import DatasetLike

_TRANSITION_FIELDS = ("states", "actions", "rewards", "terminations", "next_states", FOLLOWING_ACTIONS)
_HISTORY_FIELDS = ("states", "actions", "rewards", "terminations", "returns_to_go")
_SINGLES = 32  # Drawn together for `sample_transition`.
_LOADERS = 3  # Each batch shape has a loader with batches in waiting, so only a few are kept.


class _Loadable(DatasetLike, Protocol):
    @property
    def transitions(self) -> Callable[..., Iterable[Batch]]: ...
    @property
    def histories(self) -> Callable[..., Iterable[Batch]]: ...


class Buffer:
    """A read-only stand-in for d3rlpy's `ReplayBuffer`, whose batches come from our loaders.

    Steps are drawn independently and uniformly, as d3rlpy draws them. Those with a hidden action never are.
    """

    def __init__(
        self, dataset: _Loadable, seed: int | None, flatten: bool, n_step: int, gamma: float
    ) -> None:
        LoaderOptions(1, seed or 0, n_step=n_step, gamma=gamma)  # Refuses bad values now, not inside `fit`.
        try:
            self._translation = Translation(dataset.schema, flatten)
        except RlkitError as error:
            raise RlkitError(f"{dataset.url} does not suit d3rlpy: {error}") from None
        self._dataset, self._n_step, self._gamma = dataset, n_step, gamma
        # Without a seed, NumPy's global generator gives one, which `d3rlpy.seed` fixes.
        self._random: Any = np.random if seed is None else np.random.default_rng(seed)
        self._loaders: dict[tuple[int, int | None], Iterator[Batch]] = {}
        self._singles: list[d3.Transition] = []

        table = dataset.episodes
        self._lengths = table["length"].to_numpy()
        self._learnable = self._lengths - 1 + (table["terminated"] | table["has_final_state"]).to_numpy()
        self._hidden = _hidden_steps(dataset)
        unlearnable = (self._lengths.cumsum() - 1)[self._learnable < self._lengths]
        self.transition_count = dataset.num_steps - len(np.union1d(self._hidden, unlearnable))
        if self.transition_count == 0:
            raise RlkitError(
                f"{dataset.url} has no step with a known action and outcome. Widen the view, or log longer "
                "episodes."
            )
        self.dataset_info = self._translation.info
        self.transition_picker = (
            d3.BasicTransitionPicker() if n_step == 1 else d3.MultiStepTransitionPicker(n_step, gamma)
        )
        self.trajectory_slicer = d3.BasicTrajectorySlicer()
        self._rewards = lru_cache(4096)(lambda episode: dataset.read(episode, ["rewards"])["rewards"])

    @cached_property
    def episodes(self) -> Episodes:
        return Episodes(self._dataset, self._translation, self._hidden)

    def size(self) -> int:
        return len(self.episodes)

    def encoder_factory(self) -> EncoderFactory:
        """An encoder that fits the observations. d3rlpy's default fails on grids under 36 cells a side."""
        return self._translation.encoder_factory()

    def observations(self, states: Any) -> np.ndarray:
        """A batch of states, shaped as the dataset's, as `algo.predict` takes them."""
        return self._translation.observations(states)

    def actions(self, predicted: np.ndarray) -> np.ndarray:
        """What `algo.predict` gave, in the dataset's shape and numbering."""
        return self._translation.actions(predicted)

    def sample_transition(self) -> d3.Transition:
        if not self._singles:
            self._singles = list(self.sample_transition_batch(_SINGLES).transitions)
        return self._singles.pop()

    def sample_transition_batch(self, batch_size: int) -> d3.TransitionMiniBatch:
        batch, translation = self._draw(batch_size, None), self._translation
        episodes, steps = batch["episode"], batch["step"]
        arrays = {
            "observations": translation.observations(batch["states"]),
            "actions": translation.numbered(batch["actions"]),
            "rewards": _column(batch["rewards"]),
            "next_observations": translation.observations(batch["next_states"]),
            "next_actions": translation.numbered(batch[FOLLOWING_ACTIONS]),
            "terminals": _column(batch["terminations"]),
            "intervals": _column(np.minimum(self._learnable[episodes] - steps, self._n_step)),
        }
        rows = _Transitions(arrays, lambda row: self._rewards(int(episodes[row]))[steps[row] :])
        return d3.TransitionMiniBatch(**arrays, transitions=rows)

    def sample_trajectory(self, length: int) -> d3.PartialTrajectory:
        arrays = vars(self.sample_trajectory_batch(1, length))
        return d3.PartialTrajectory(**{k: v if k == "length" else v[0] for k, v in arrays.items()})

    def sample_trajectory_batch(self, batch_size: int, length: int) -> d3.TrajectoryMiniBatch:
        batch = self._draw(batch_size, length)
        masks = since_last_hidden(batch["masks"] & batch.get("action_known", True))
        arrays = {
            "observations": self._translation.observations(batch["states"]),
            "actions": self._translation.numbered(batch["actions"]),
            "rewards": _column(batch["rewards"]),
            "returns_to_go": _column(batch["returns_to_go"]),
            "terminals": _column(batch["terminations"]),
            "timesteps": (batch["step"] + 1).astype(FLOAT),
        }
        padding = np.nonzero(~masks)
        for values in arrays.values():
            values[padding] = 0
        return d3.TrajectoryMiniBatch(**arrays, masks=masks.astype(FLOAT), length=length)

    def _draw(self, batch_size: int, length: int | None) -> Batch:
        """A batch of transitions, or with `length`, of histories."""
        if (batch_size, length) not in self._loaders:
            if len(self._loaders) == _LOADERS:
                del self._loaders[next(iter(self._loaders))]
            self._loaders[batch_size, length] = self._start(batch_size, length)
        try:
            return next(self._loaders[batch_size, length])
        except BaseException:  # That ended the loader's pass, and a notebook may call `fit` again.
            del self._loaders[batch_size, length]
            raise

    def _start(self, batch_size: int, length: int | None) -> Iterator[Batch]:
        dataset = self._dataset
        options: dict[str, Any] = {"seed": int.from_bytes(self._random.bytes(4)), "replacement": True}
        if len(self._hidden):
            options["weights"] = np.ones(dataset.num_steps)
            options["weights"][self._hidden] = 0
        if length is None:
            options |= {"n_step": self._n_step, "gamma": self._gamma}
            return iter(dataset.transitions(batch_size, fields=_TRANSITION_FIELDS, **options))
        fields = [*_HISTORY_FIELDS, *dataset.schema.paths("action_known")]
        return iter(dataset.histories(length, batch_size, fields=fields, gamma=1, **options))


class _Transitions(Sequence[d3.Transition]):
    """The rows of a batch, made when asked for. Of the algorithms only Cal-QL asks."""

    def __init__(self, arrays: dict[str, np.ndarray], rewards_to_go: Callable[[int], np.ndarray]) -> None:
        self._arrays, self._rewards_to_go = arrays, rewards_to_go

    def __len__(self) -> int:
        return len(self._arrays["rewards"])

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[number] for number in range(len(self))[row]]
        values = {name.removesuffix("s"): rows[row] for name, rows in self._arrays.items()}
        values["terminal"], values["interval"] = float(values["terminal"][0]), int(values["interval"][0])
        return d3.Transition(**values, rewards_to_go=_column(self._rewards_to_go(row)))


def since_last_hidden(known: np.ndarray) -> np.ndarray:
    """Of `known` [B, L], only the steps that follow the last one that is not.

    d3rlpy's transformers can skip the start of a history, but would learn from a step in the middle.
    """
    return np.logical_and.accumulate(known[:, ::-1], axis=1)[:, ::-1].copy()


def _hidden_steps(dataset: _Loadable) -> np.ndarray:
    """The places among all steps where the log hides the action."""
    if not dataset.schema.paths("action_known") or len(dataset) == 0:
        return np.zeros(0, int)
    batches = dataset.transitions(
        1 << 16, keep="all", fields=["action_known"], shuffle=False, rank=0, world_size=1
    )
    return np.flatnonzero(np.concatenate([~batch["action_known"] for batch in batches]))


def _column(values: np.ndarray) -> np.ndarray:
    return values[..., None].astype(FLOAT)
