"""Our settings and d3rlpy's as one config, so that each is a flag and is kept in the run."""

from collections.abc import Iterator
from dataclasses import Field, dataclass, fields, make_dataclass
from typing import Any, NamedTuple

from d3rlpy.base import LearnableConfig

from rlkit_trainers.config import Config, PolicyConfig, setting

SHORT_RUNS = {
    "tau": 0.05,
    "target_update_interval": 25,
    "n_action_samples": 2,
    "num_layers": 2,
    "num_heads": 4,
    # These are weighed against rewards, so they go with `critics.REWARD_SCALES`.
    "initial_temperature": 0.02,
    "conservative_weight": 0.02,
    "alpha_learning_rate": 0.0,
    "weight_temp": 100.0,
    "expectile": 0.8,
}
"""d3rlpy's defaults are for a million updates on a GPU. These take their place."""

_NETWORK_RATES = ("actor_learning_rate", "critic_learning_rate", "imitator_learning_rate")
_UNUSED = ("compile_graph", "warmup_tokens", "final_tokens")  # The schedule is that of `fit`.


@dataclass(frozen=True)
class LearnerConfig(PolicyConfig):
    hidden: int = setting(128, "Width of the hidden layers.", low=2)


class Variants(NamedTuple):
    """d3rlpy's config of an algorithm for each kind of action that it takes."""

    discrete: type[LearnableConfig] | None
    continuous: type[LearnableConfig] | None

    def __str__(self) -> str:
        return " or ".join(self.present)

    @property
    def present(self) -> dict[str, type[LearnableConfig]]:
        return {kind: variant for kind, variant in self._asdict().items() if variant is not None}


def config_for(base: type[Config], variants: Variants) -> type[Config]:
    """`base`, and each number or switch of the variants as a setting that is None until it is given."""
    ours = {field.name for field in fields(base)}
    types: dict[str, Any] = {}
    defaults: dict[str, dict[str, Any]] = {}
    for kind, variant in variants.present.items():
        for field in _scalars(variant):
            if field.name not in ours:
                types[field.name] = field.type
                default = "--learning-rate" if field.name in _NETWORK_RATES else field.default
                defaults.setdefault(field.name, {})[kind] = SHORT_RUNS.get(field.name, default)
    theirs = [(name, types[name] | None, _setting(name, defaults[name], variants)) for name in types]
    return make_dataclass(base.__name__, theirs, bases=(base,), frozen=True)


def arguments(config: Config, variant: type[LearnableConfig]) -> dict[str, Any]:
    """The numbers and switches that `config` gives to `variant`."""
    defaults = SHORT_RUNS | dict.fromkeys(_NETWORK_RATES, config.learning_rate)
    given = {field.name: getattr(config, field.name) for field in _scalars(variant)}
    values = {name: defaults.get(name) if value is None else value for name, value in given.items()}
    return {name: value for name, value in values.items() if value is not None}


def for_the_other(config: Config, variants: Variants, variant: type[LearnableConfig]) -> list[str]:
    """The settings that were given, but that only the other variant has."""
    names = {field.name for other in variants.present.values() for field in _scalars(other)}
    names -= {field.name for field in (*_scalars(variant), *fields(Config))}
    return sorted(name for name in names if getattr(config, name) is not None)


def _scalars(variant: type[LearnableConfig]) -> Iterator[Field[Any]]:
    return (
        field for field in fields(variant) if field.type in (int, float, bool) and field.name not in _UNUSED
    )


def _setting(name: str, defaults: dict[str, Any], variants: Variants) -> Any:
    agreed = len(defaults) == len(variants.present) and len(set(defaults.values())) == 1
    shown = [str(value) if agreed else f"{value} if {kind}" for kind, value in defaults.items()]
    count = name.startswith(("n_", "num_", "max_timestep")) or name.endswith("_interval")
    share = name in ("gamma", "tau", "expectile") or name.endswith("_dropout")
    bounds: dict[str, Any] = {"low": 1} if count else {"high": 1} if share else {}
    return setting(None, f"As in d3rlpy.  [default: {', '.join(dict.fromkeys(shown))}]", **bounds)
