import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlkit_data import RlkitError, load_dataset, mix
from rlkit_data.errors import LoaderStateError
from tests.episodes import assert_same, make_episode, write
from tests.loader.oracle import kept_steps, steps_of
from tests.running import python

RESUME = """
import json, sys
from rlkit_data import load_dataset
from rlkit_data.loader.cache import blocks
from tests.loader.oracle import steps_of
blocks.BLOCK_BYTES = 8000
loader = load_dataset(sys.argv[1]).transitions(16, num_workers=3)
loader.load_state_dict(json.loads(sys.argv[2]))
print(json.dumps(steps_of([*loader, *loader])))
"""


def test_the_seed_alone_fixes_the_batches(dataset, mode):
    loaders = [dataset.transitions(16, num_workers=n, prefetch_factor=n + 1, **mode) for n in (0, 1, 3)]
    first, second = ([list(loader) for loader in loaders] for _ in range(2))
    assert loaders[0].streams == bool(mode)
    for epoch in (first, second):
        assert_same(epoch[1:], epoch[:1] * 2)
    assert steps_of(first[0]) != steps_of(second[0]) != steps_of(dataset.transitions(16, seed=1, **mode))


def test_without_shuffle_steps_come_in_order(dataset, episodes, mode):
    assert steps_of(dataset.transitions(7, shuffle=False, **mode)) == kept_steps(episodes, "learnable")


def test_every_order_is_about_equally_likely(tmp_path):
    loader = write(tmp_path, [make_episode(length=3)]).transitions(3, num_workers=0, fields=[])
    counts = Counter(tuple(batch["step"]) for _ in range(600) for batch in loader)
    assert len(counts) == 6 and min(counts.values()) > 70


@given(st.integers(1, 30), st.integers(1, 12), st.integers(1, 5), st.booleans())
@settings(max_examples=60)
def test_ranks_get_disjoint_shares_and_as_many_batches(
    dataset, episodes, mode, count, size, world, drop_last
):
    options = {"world_size": world, "drop_last": drop_last, "fields": ["actions"], "num_workers": 0}
    shares = [list(dataset[:count].transitions(size, rank=rank, **options, **mode)) for rank in range(world)]
    steps, expected = (
        [s for share in shares for s in steps_of(share)],
        kept_steps(episodes[:count], "learnable"),
    )
    assert len(set(map(len, shares))) == 1 and len(set(steps)) == len(steps) and set(steps) <= set(expected)
    sizes = {len(batch["step"]) for share in shares for batch in share}
    if drop_last:
        assert sizes <= {size} and len(expected) - len(steps) < world * size
    elif size > 1 and len(expected) >= 2 * world:
        assert len(steps) == len(expected) and min(sizes) > 0


def test_ranks_stay_disjoint_when_only_one_streams(dataset, episodes, monkeypatch):
    first = dataset.transitions(16, rank=0, world_size=2)
    monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", "1")
    second = dataset.transitions(16, rank=1, world_size=2, shuffle_bytes=5000)
    assert second.streams and sorted(steps_of([*first, *second])) == kept_steps(episodes, "learnable")


@pytest.mark.parametrize("kind", ["transitions", "sequences", "padded_episodes"])
@pytest.mark.parametrize(
    "options", [{}, {"replacement": True}, {"drop_last": True, "rank": 1, "world_size": 2}]
)
def test_a_state_resumes_at_the_very_next_batch(dataset, mode, kind, options):
    def make(**own):
        return getattr(dataset, kind)(batch_size=13, fields=["states"], **options, **mode, **own)

    def passes(loader):
        while True:
            yield from loader

    loader, batches, states = make(seed=5), [], []
    for batch in islice(passes(loader), 270 if "replacement" in options else 2 * len(loader) + 3):
        batches.append(batch)
        states.append(json.dumps(loader.state_dict()))
    for seen in {
        0,
        1,
        len(batches) // 3,
        len(batches) // 2 - 2,
        len(batches) - 4,
        min(255, len(batches) - 3),
    }:
        resumed = make(num_workers=2)
        resumed.load_state_dict(json.loads(states[seen]))
        assert_same(list(islice(passes(resumed), len(batches) - seen - 1)), batches[seen + 1 :])


def test_a_state_resumes_in_a_new_process_with_another_cache_cap(dataset, mode, monkeypatch):
    loader = dataset.transitions(16, seed=3, **mode)
    batches = iter(loader)
    list(islice(batches, 11))
    state = json.dumps(loader.state_dict())
    monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", "1GB" if mode else "1")
    resumed = json.loads(python("-c", RESUME, dataset.url, state))
    assert list(map(tuple, resumed)) == steps_of([*batches, *loader])


def test_a_pass_that_is_left_early_is_followed_by_a_whole_new_one(dataset, episodes):
    loader = dataset.transitions(16)
    first = next(iter(loader))
    batches = list(loader)
    assert steps_of(batches[:1]) != steps_of([first]) and len(batches) == len(loader)


def test_a_foreign_state_is_refused(tmp_path):
    dataset = write(tmp_path / "a", map(make_episode, range(4)))
    state = dataset[:3].transitions(2).state_dict()
    others = {
        "dataset": write(tmp_path / "b", map(make_episode, range(1, 5)))[:3].transitions(2),
        "revision": write(tmp_path / "a", [make_episode()])[:3].transitions(2),
        "view": dataset[1:].transitions(2),
        "batch_size": dataset[:3].transitions(3),
        "items": dataset[:3].sequences(2, 2),
        "world_size": dataset[:3].transitions(2, rank=0, world_size=2),
    }
    for what, loader in others.items():
        with pytest.raises(LoaderStateError, match=f"another {what}"):
            loader.load_state_dict(state)
    load_dataset(tmp_path / "a", 1)[:3].transitions(2).load_state_dict(state)


@pytest.mark.parametrize("per", ["nothing", "episode", "step"])
def test_draws_follow_the_weights(dataset, episodes, mode, per):
    view, steps = dataset[:12], kept_steps(episodes[:12], "all")
    weights = {"nothing": None, "episode": np.arange(12) % 3, "step": np.arange(len(steps)) % 4}[per]
    expected = (
        np.ones(len(steps))
        if weights is None
        else weights[[e for e, _ in steps]]
        if per == "episode"
        else weights
    )
    mode = mode and {"shuffle_bytes": 500}
    loader = view.transitions(32, keep="all", replacement=True, weights=weights, fields=["actions"], **mode)
    counts = Counter(steps_of(islice(loader, 4096)))
    drawn = np.array([counts[step] for step in steps])
    np.testing.assert_allclose(drawn / drawn.sum(), expected / expected.sum(), rtol=0.25)
    with pytest.raises(TypeError):
        len(loader)


@pytest.mark.parametrize("weights", [np.ones(7), np.zeros(60), -np.ones(60), np.full(60, np.nan)])
def test_wrong_weights_are_refused(dataset, weights):
    with pytest.raises(ValueError, match="weights"):
        dataset.transitions(weights=weights)


def test_a_mixture_holds_its_shares_and_resumes(tmp_path):
    datasets = [
        write(tmp_path / "a", [make_episode(0, value=np.ones(5))]),
        write(tmp_path / "b", [make_episode(1, 9)]),
    ]
    mixture = mix(datasets, [3, 1], 8)
    batches = iter(mixture)
    batch = next(batches)
    assert batch["dataset"].tolist() == [0] * 6 + [1] * 2 and "value" not in batch
    for row, (origin, step) in enumerate(zip(batch["dataset"], batch["step"], strict=True)):
        assert_same(batch["states"][row], datasets[origin][0]["states"][step])
    resumed = mix(datasets, [3, 1], 8, num_workers=0)
    resumed.load_state_dict(json.loads(json.dumps(mixture.state_dict())))
    assert_same(list(islice(resumed, 3)), list(islice(batches, 3)))
    assert next(iter(mix(datasets, [1, 1], 4, length=3, device="cpu")))["states"].shape == (4, 3, 3)
    with pytest.raises(RlkitError, match="does not mix"):
        mix([datasets[0], write(tmp_path / "c", [make_episode(shape=(2,))])], [1, 1])
