"""The same three episodes, for every format to hold, and ways to convert them."""

import numpy as np

from rlkit_data import convert, load_dataset
from tests.episodes import assert_same
from tests.running import cli

LENGTHS, TERMINATED = (4, 3, 5), (True, False, False)
_RNG = np.random.default_rng(0)
PLAYED = [
    {
        "all_states": (_RNG.integers(-999, 999, (length + 1, 12)) / 8).astype(np.float32),
        "actions": _RNG.integers(3, size=length),
        "rewards": (_RNG.integers(-9, 9, length) / 4).astype(np.float32),
        "terminations": (np.arange(length) == length - 1) & terminated,
        "truncations": (np.arange(length) == length - 1) & (not terminated),
    }
    for length, terminated in zip(LENGTHS, TERMINATED, strict=True)
]


def joined(name, rows=slice(None)):
    return np.concatenate([episode[name][rows] for episode in PLAYED])


def flat(**changes):
    """In D4RL's layout, with the last episode unfinished. A change to None leaves a key out."""
    arrays = {
        "observations": joined("all_states", slice(-1)),
        "next_observations": joined("all_states", slice(1, None)),
        "actions": joined("actions"),
        "rewards": joined("rewards"),
        "terminals": joined("terminations"),
        "timeouts": np.append(joined("truncations")[:-1], False),
    }
    return {key: value for key, value in (arrays | changes).items() if value is not None}


def converted(source, **options):
    output = source.with_name(f"{source.name}.{len(list(source.parent.iterdir()))}.rlkit")
    report = convert(source, output, strict=True, **options)
    assert not [warning for warning in report.warnings if "--map" in warning]
    return load_dataset(output)


def refusal(source, *flags, status=1):
    return cli("convert", source, "-o", source.with_name("refused.rlkit"), *flags, status=status).stderr


def assert_played(dataset, finals=True, terminated=TERMINATED, floats=np.float32):
    assert dataset.episodes["terminated"].to_list() == list(terminated)
    for episode, played in zip(dataset, PLAYED, strict=True):
        states = played["all_states"].astype(floats)
        assert_same(episode["states"], states[:-1])
        assert_same(episode.final_state, states[-1] if finals else None)
        assert_same(episode["actions"], played["actions"])
        assert_same(episode["rewards"], played["rewards"].astype(floats))
        assert np.flatnonzero(episode["dones"]).tolist() == [episode.num_steps - 1]
