"""Our settings and d3rlpy's as one config, so that each is a flag and is kept in the run."""

from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, fields, make_dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

from d3rlpy.base import LearnableConfig

from rlkit_trainers.algorithms.d3rlpy.presets import NETWORK_RATES, PRESETS, preset_for
from rlkit_trainers.config import Config, PolicyConfig, setting

_UNUSED = ("compile_graph", "warmup_tokens", "final_tokens")  # The schedule is that of `fit`.
_INHERITED = ("preset", "hidden", "layers", "layer_norm", "alpha")


@dataclass(frozen=True)
class LearnerConfig(PolicyConfig):
    """Settings are None until they are given, or until `complete` takes them from the preset."""

    preset: str = setting(
        None,
        "What the other settings are unless given: those below, a run of seconds for small tasks, or "
        "the published ones.  [default: default]",
        choices=PRESETS,
    )
    hidden: int = setting(None, "Width of the hidden layers.", low=2)
    layers: int = setting(None, "Hidden layers that read a vector.", low=1, high=16)

    @classmethod
    def as_stored(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {"preset": "quick", **stored}

    def starting_from(self, stored: Mapping[str, Any]) -> Self:
        """The weights need their network, and what was chosen for the scale of their values."""
        theirs = self.as_stored(stored)
        return replace(
            self, **{n: theirs[n] for n in theirs.keys() & _INHERITED if getattr(self, n, "") is None}
        )


C = TypeVar("C", bound=LearnerConfig)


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
    """`base` with each number or switch of the variants, and None for whatever a preset gives."""
    ours, rules = {field.name: field.type for field in fields(base)}, base.rules()
    types: dict[str, Any] = {}
    defaults: dict[str, dict[str, Any]] = {}
    for kind, variant in variants.present.items():
        preset = preset_for("default", variant)
        for name, type_ in ({field.name: field.type for field in _scalars(variant)} | ours).items():
            if name in preset:
                types[name] = type_
                default = "--learning-rate" if name in NETWORK_RATES else preset[name]
                defaults.setdefault(name, {})[kind] = default
    settings = [
        (name, types[name] | None, _setting(rules.get(name) or _rule(name), defaults[name], variants))
        for name in types
    ]
    return make_dataclass(base.__name__, settings, bases=(base,), frozen=True)


def complete(config: C, variants: Variants, variant: type[LearnableConfig]) -> C:
    """`config` with its preset's values wherever none was given. A run stores this, so presets may change."""
    name = config.preset or "default"
    values: dict[str, Any] = preset_for(name, variant) | {"preset": name}
    if config.learning_rate is not None:
        values |= dict.fromkeys(NETWORK_RATES, config.learning_rate)
    own = {field.name for field in fields(config)} - _of_the_other(variants, variant)
    return replace(config, **{n: values[n] for n in own & values.keys() if getattr(config, n) is None})


def arguments(config: Config, variant: type[LearnableConfig]) -> dict[str, Any]:
    """The numbers and switches that a complete `config` gives to `variant`."""
    return {field.name: getattr(config, field.name) for field in _scalars(variant)}


def for_the_other(config: Config, variants: Variants, variant: type[LearnableConfig]) -> list[str]:
    """The settings that were given, but that only the other variant has."""
    return sorted(name for name in _of_the_other(variants, variant) if getattr(config, name) is not None)


def _of_the_other(variants: Variants, variant: type[LearnableConfig]) -> set[str]:
    names = {field.name for other in variants.present.values() for field in _scalars(other)}
    return names - {field.name for field in (*_scalars(variant), *fields(Config))}


def _scalars(variant: type[LearnableConfig]) -> Iterator[Field[Any]]:
    return (
        field for field in fields(variant) if field.type in (int, float, bool) and field.name not in _UNUSED
    )


def _rule(name: str) -> dict[str, Any]:
    count = name.startswith(("n_", "num_", "max_timestep")) or name.endswith("_interval")
    share = name in ("gamma", "tau", "expectile") or name.endswith("_dropout")
    return {"help": "As in d3rlpy."} | ({"low": 1} if count else {"high": 1} if share else {})


def _setting(rule: Mapping[str, Any], defaults: dict[str, Any], variants: Variants) -> Any:
    agreed = len(defaults) == len(variants.present) and len(set(defaults.values())) == 1
    shown = [str(value) if agreed else f"{value} if {kind}" for kind, value in defaults.items()]
    return setting(None, **{**rule, "help": f"{rule['help']}  [default: {', '.join(dict.fromkeys(shown))}]"})
