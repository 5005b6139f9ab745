"""The settings that all algorithms share, and the way to declare more."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

from rlkit_data.errors import SettingError

if TYPE_CHECKING:
    from rlkit_data import Dataset

MAX_HISTORY = 32


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise SettingError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise SettingError(f"{name} is {value}. Give a value from {low:,} to {high:,}.")


def setting(
    default: Any, help: str, *, low: float = 0, high: float = math.inf, choices: Sequence[str] = ()
) -> Any:
    """A config field, which is also a flag of `rlkit-data train`. Numbers must lie in [low, high]."""
    return field(default=default, metadata={"help": help, "low": low, "high": high, "choices": choices})


@dataclass(frozen=True)
class Config:
    """The base of every algorithm's config. A subclass may restate a field just to change its default."""

    offline_only: ClassVar[tuple[str, ...]] = ("epochs", "updates", "validation")
    """The settings that `teach` has no use for."""
    online_only: ClassVar[tuple[str, ...]] = ()
    """The settings that `fit` has no use for."""
    min_epochs: ClassVar[int] = 4
    """The fewest that follow from the default of `updates`."""

    epochs: int | None = setting(None, "Passes over the data. By default, enough for --updates.", low=1)
    updates: int = setting(3000, "Updates to make. The default is rounded to whole epochs, up to 300.", low=1)
    batch_size: int = setting(128, "Rows in an update, on each process.", low=1)
    learning_rate: float = setting(1e-3, "AdamW's peak learning rate.")
    weight_decay: float = setting(0.0, "AdamW's decay of weight matrices.")
    schedule: str = setting("linear", "Warm up and fall to zero, or neither.", choices=("linear", "constant"))
    validation: float = setting(0.1, "Share of the episodes held out to choose the best weights.", high=0.9)
    make_network: Callable[..., Any] | None = field(default=None, kw_only=True, repr=False, compare=False)
    """The function that was given as `network=`. It is code, so it is no flag and no run stores it."""

    def __post_init__(self) -> None:
        for name, rule in self.rules().items():
            value = getattr(self, name)
            if rule["choices"] and value is not None:
                check_choice(name, value, rule["choices"])
            if isinstance(value, int | float):
                check_range(name, value, rule["low"], rule["high"])

    @classmethod
    def rules(cls) -> dict[str, Mapping[str, Any]]:
        """What `setting` declared for each field, here or in a base class."""
        bases = [base for base in reversed(cls.__mro__) if issubclass(base, Config)]
        return {spec.name: spec.metadata for base in bases for spec in fields(base) if spec.metadata}

    @classmethod
    def names(cls, online: bool | None = None) -> list[str]:
        """The settings of `teach` if `online`, else those of `fit`; with None, all."""
        unused = () if online is None else cls.offline_only if online else cls.online_only
        return [spec.name for spec in fields(cls) if spec.name not in (*unused, "make_network")]

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], online: bool | None = None) -> Self:
        names = cls.names(online)
        if unknown := sorted(settings.keys() - set(names)):
            raise SettingError(f"There is no setting {unknown[0]!r}. Choose from {', '.join(names)}.")
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
        return cls(**values)  # JSON has turned any tuples into lists.

    @classmethod
    def as_stored(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """A run's settings. One that predates a setting gets here what it was trained with."""
        return dict(stored)

    def starting_from(self, stored: Mapping[str, Any]) -> Self:
        """These settings, for a run that starts from the weights of one with the settings `stored`."""
        return self

    def suited_to(self, dataset: "Dataset") -> Self:
        """These settings for a new run, with a value for each that is left to its dataset."""
        return self

    def used(self, online: bool) -> dict[str, Any]:
        """The settings as a run stores them."""
        return {name: getattr(self, name) for name in self.names(online)}


@dataclass(frozen=True)
class ThinningConfig(Config):
    """Of an algorithm that learns from `thinned_steps`."""

    thin: bool = setting(True, "Thin out repeated states. Without, every step of the log weighs the same.")


@dataclass(frozen=True)
class PolicyConfig(Config):
    """Adds `history`. An algorithm with these settings gets its states as stacks: see `batches/history`."""

    history_settings: ClassVar[tuple[str, ...]] = ("history", "history_dropout")

    history: int | None = setting(
        None,
        "Earlier states that the policy sees beside the present one.  "
        "[default: 1 on a grid with an agent, else 0]",
        high=MAX_HISTORY,
    )
    history_dropout: float | None = setting(
        None,
        "Share of the logged steps that are learnt without their history, for `act(states)` alone.  "
        "[default: 0.15 on a grid with an agent, else 0]",
        high=0.9,
    )
    path_features: bool = setting(True, "On a grid with an agent, use the network that finds shortest paths.")
    picture_side: int = setting(128, "Shrink larger pictures to about this many pixels a side; 0 for never.")

    def history_for(self, hints: Mapping[str, Any]) -> int:
        """`history`, or what suits a dataset with these hints.

        A board may hide what the last one showed, such as a bomb about to explode. A user's own network
        gets stacks only on request.
        """
        if self.history is None:
            return int("agent_channel" in hints and self.make_network is None)
        return self.history

    def history_dropout_for(self, hints: Mapping[str, Any]) -> float:
        return 0.15 * ("agent_channel" in hints) if self.history_dropout is None else self.history_dropout
