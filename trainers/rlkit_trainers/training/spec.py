"""What a run trains, on what and with which settings: fixed when it starts, and checked when it resumes."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, TypeVar

import numpy as np

from rlkit_data import Dataset, load_dataset
from rlkit_data.errors import RunError, SettingError, UnsuitableError
from rlkit_schemas import Schema
from rlkit_trainers import distributed
from rlkit_trainers.algorithm import Algorithm
from rlkit_trainers.batches.sampling import scan
from rlkit_trainers.config import Config, PolicyConfig
from rlkit_trainers.networks.agent_grid.tokens import MoveTokens
from rlkit_trainers.networks.own import check_unshared
from rlkit_trainers.networks.pictures import Shrinking
from rlkit_trainers.networks.states import set_history
from rlkit_trainers.registry import find_algorithm, is_installed
from rlkit_trainers.runs.run import Run, check_code
from rlkit_trainers.training.split import split_episodes

MAX_TOKENS = 4096
EXTENSIBLE = ("epochs", "updates", "steps", "stop_at")  # The settings that may change when a run resumes.

Learner = TypeVar("Learner", bound=Algorithm)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunSpec:
    """
    Attributes:
        updates: exactly how many to make, if that is not left to the config's epochs or its default.
    """

    algorithm: type[Algorithm]
    config: Config
    dataset: Dataset
    seed: int
    updates: int | None

    def split(self) -> tuple[Dataset, Dataset]:
        """The training and the validation episodes. With too few to hold any out, both are all of them."""
        if len(self.dataset) == 0:
            raise UnsuitableError("it has no episodes.")
        train, valid = split_episodes(
            self.dataset, self.config.validation, self.seed, self.algorithm.group_by
        )
        if train is valid and self.config.validation > 0:
            logger.warning(
                "There are too few episodes to hold any out, so validation uses the training episodes."
            )
        return train, valid

    def schema(self, earlier: Run | None) -> Schema:
        """The dataset's, with the hint `history`, and `state_range` if its states are tokens.

        Hints shape the network, so they are those of the run whose weights it starts from, if any.
        """
        if earlier is not None:
            return replace(self.dataset.schema, hints=earlier.description["schema"]["hints"])
        return choose_hints(with_state_range(self.dataset), self.config)

    def provenance(self) -> dict[str, Any]:
        dataset = self.dataset
        return {
            "path": dataset.url,
            "revision": dataset.revision,
            "checksum": dataset.checksum,
            "episodes": len(dataset),
            "steps": dataset.num_steps,
        }


def specify_run(
    algorithm: str | type[Algorithm],
    dataset: Dataset | str | os.PathLike[str],
    earlier: Run | None,
    seed: int | None,
    settings: Mapping[str, Any],
) -> RunSpec:
    """The specification of a new run, or that of `earlier`, which whatever is given here must agree with."""
    kind = find_algorithm(algorithm) if isinstance(algorithm, str) else algorithm
    config, seed = settle(kind, earlier, seed, settings, online=False)
    updates = None
    if "updates" in settings and settings.get("epochs"):
        logger.warning("Both epochs and updates are given. The epochs count.")
    elif "updates" in settings:
        config, updates = replace(config, epochs=None), config.updates
    elif earlier is not None and "epochs" not in settings:
        updates = earlier.description.get("planned_updates")
    if earlier is None:
        dataset = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
        return RunSpec(kind, config.suited_to(dataset), dataset, seed, updates)
    stored = earlier.description["dataset"]
    if not isinstance(dataset, Dataset):
        latest, revision = load_dataset(dataset), stored["revision"]
        dataset = load_dataset(dataset, revision=revision) if latest.revision > revision else latest
    check_same(earlier, "dataset checksum", stored["checksum"], dataset.checksum)
    return RunSpec(kind, config, dataset, seed, updates)


def settle(
    kind: type[Algorithm], earlier: Run | None, seed: int | None, settings: Mapping[str, Any], online: bool
) -> tuple[Config, int]:
    """The config and the seed of a new run, or those of `earlier` if what is given agrees with them."""
    if seed is not None and not 0 <= seed < 2**63:
        raise SettingError(f"seed is {seed}. Give a number from 0 to 2**63 - 1.")
    settings = {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in settings.items()}
    network = settings.pop("network", None)
    check_code(None, kind)
    if isinstance(network, str) and "network" in kind.config_class.names():
        settings["network"], network = network, None
    check_code(network, None)
    if network is not None and not kind.takes_network:
        raise SettingError(
            f"{kind.name} is built around its own model, so it takes no network of yours. "
            "Give it to bc, discrete-sac, reinforce, or one of d3rlpy's algorithms other than dt."
        )
    if earlier is None:
        return replace(kind.config_class.from_settings(settings, online), make_network=network), seed or 0
    stored = earlier.description
    check_same(earlier, "algorithm", stored["algorithm"], kind.name)
    earlier.check_has_code(kind, network)
    check_same(earlier, "command", "teach" if "env" in stored else "train", "teach" if online else "train")
    check_same(earlier, "seed", stored["seed"], stored["seed"] if seed is None else seed)
    check_same(earlier, "number of processes", stored["processes"], distributed.count())
    kept = kind.config_class.as_stored(stored["config"])
    before, config = (kind.config_class.from_settings(kept | more, online) for more in ({}, settings))
    for name in settings.keys() - EXTENSIBLE:
        check_same(earlier, name, getattr(before, name), getattr(config, name))
    return replace(config, make_network=network), stored["seed"]


def build(kind: type[Learner], config: Config, schema: Schema) -> Learner:
    """The algorithm of a new or a resumed run. A network that the hints chose is announced."""
    algorithm = kind(config, schema)
    check_unshared(algorithm)
    if any(isinstance(module, MoveTokens) for module in algorithm.modules()):
        advice = " Choose a plain one with --no-path-features." if isinstance(config, PolicyConfig) else ""
        logger.warning("The schema's hints give this grid a network that finds shortest paths.%s", advice)
    return algorithm


def choose_hints(schema: Schema, config: Config) -> Schema:
    """`schema` with the hints that shape a new run's network. Older runs lack some, and keep theirs."""
    hints = dict(schema.hints)
    if isinstance(config, PolicyConfig) and not config.path_features:
        hints.pop("moves", None)
    if "states" not in schema.fields:
        hints.setdefault("entry_encoders", True)
    if isinstance(config, PolicyConfig) and config.make_network is None and "agent_channel" not in hints:
        hints |= _picture_hint(schema, config.picture_side)
    return choose_history(replace(schema, hints=hints), config)


def _picture_hint(schema: Schema, side: int) -> dict[str, int]:
    """Empty if no picture is that large."""
    hint = {"picture_side": side}
    shrunk = Shrinking.of(replace(schema, hints=hint))
    for path, picture in shrunk.items():
        logger.warning(
            "The network sees %s at %s, not %s. Choose otherwise with --picture-side.",
            *(path, list(picture.shape), list(picture.stored)),
        )
    return hint if shrunk else {}


def with_state_range(dataset: Dataset) -> Schema:
    """The dataset's schema. If its states are single integers, the hint `state_range` makes them tokens."""
    schema, states = dataset.schema, dataset.schema.fields.get("states")
    if states is None or states.shape not in ((), (1,)) or not states.dtype.startswith(("int", "uint")):
        return schema
    tokens = np.concatenate([np.unique(batch["states"]) for batch in scan(dataset, ["states"])])
    finals = [e.final_state for e in dataset[:MAX_TOKENS] if e.final_state is not None]
    tokens = np.append(tokens, np.array(finals, tokens.dtype))
    low, high = int(tokens.min()), int(tokens.max()) + 1
    hints = {"state_range": [low, high], **schema.hints}
    return schema if high - low > MAX_TOKENS else replace(schema, hints=hints)


def choose_history(schema: Schema, config: Config) -> Schema:
    """`schema` with the hint `history`, by which all networks and batches go."""
    if not isinstance(config, PolicyConfig):
        return set_history(schema, 0) if "history" in schema.hints else schema
    history = config.history_for(schema.hints)
    if history and config.history is None:
        logger.warning("The policy also sees the state before each one. Choose otherwise with --history.")
    return set_history(schema, history)


def start_from(earlier: Run, algorithm: Algorithm) -> None:
    """Give `algorithm` the weights of the run whose hints it was built with, if their histories agree."""
    config, hints = algorithm.config, algorithm.schema.hints
    if (
        isinstance(config, PolicyConfig)
        and config.history is not None
        and config.history_for(hints) != algorithm.history
    ):
        raise SettingError(
            f"history is {config.history}, but the network of {earlier.path} was built for "
            f"{algorithm.history}. Leave --history out, or start without --init."
        )
    earlier.load_weights(algorithm)


def describe(algorithm: Algorithm, seed: int, **source: Any) -> dict[str, Any]:
    """The content of config.json. `source` has the `dataset` or the `env` that the run learns from."""
    own, make = {}, algorithm.config.make_network  # Only names, for messages.
    if not is_installed(type(algorithm)):
        own["own_algorithm"] = type(algorithm).__name__
    if make is not None:
        own["own_network"] = getattr(getattr(make, "func", make), "__name__", type(make).__name__)
    return {
        "algorithm": algorithm.name,
        "network": algorithm.network_summary,
        **own,
        "config": algorithm.config.used(online="env" in source),
        "seed": seed,
        "processes": distributed.count(),
        "dataset": None,
        **source,
        "release": version("rlkit-data"),
        "schema": algorithm.schema.to_json(),
    }


def check_same(run: Run, what: str, stored: Any, given: Any) -> None:
    if stored != given:
        raise RunError(
            f"{run.path} cannot resume: its {what} is {stored}, not {given}. "
            "Leave that as it was, or start another run from this one's weights with --init."
        )
