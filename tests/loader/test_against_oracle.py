import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlkit_data import RlkitError
from rlkit_data.loader import delivery
from tests.episodes import make_episode, write
from tests.loader.oracle import assert_row, kept_steps, random_episodes, steps_of, transition

logs = st.builds(
    random_episodes,
    st.integers(0, 999),
    st.lists(st.integers(1, 9), min_size=1, max_size=8),
    st.booleans(),
    st.booleans(),
)
options = st.fixed_dictionaries(
    {
        "n_step": st.integers(1, 5),
        "gamma": st.sampled_from([0, 0.5, 1]),
        "frame_stack": st.sampled_from([None, 1, 3]),
    }
)
STORED = {"states", "actions", "teacher_actions", "rewards", "terminations", "truncations", "dones"}


@pytest.fixture
def stored(tmp_path_factory):
    """A shuffled view of the episodes, which lie in several segments, and the same order of the originals."""

    def store(log):
        order = np.random.default_rng(len(log)).permutation(len(log))
        return write(tmp_path_factory.mktemp("oracle"), log, segment_bytes=15000)[order], [
            log[i] for i in order
        ]

    return store


@given(logs, options, st.sampled_from(["learnable", "with_next", "all"]), st.integers(1, 7), st.booleans())
@settings(max_examples=40)
def test_transitions(stored, mode, monkeypatch, log, options, keep, batch_size, wide):
    monkeypatch.setattr(delivery, "_TASK_BYTES", 5000 if wide else 1 << 30)
    dataset, log = stored(log)
    loader = dataset.transitions(batch_size, keep=keep, **options, **mode)
    batches = list(loader)
    assert sorted(steps_of(batches)) == kept_steps(log, keep) and len(batches) == len(loader)
    assert all(len(batch["step"]) == batch_size for batch in batches[:-1])
    masks = {"action_masks", "next_action_masks"} if "action_masks" in dataset.schema.fields else set()
    for batch in batches:
        assert batch.keys() == STORED | masks | {"next_states", "has_next", "discounts", "episode", "step"}
        for row, (episode, step) in enumerate(steps_of([batch])):
            assert_row(batch, row, transition(log[episode], step, **options))


@given(logs, options, st.none() | st.integers(1, 6), st.integers(1, 4))
@settings(max_examples=30)
def test_sequences_and_padded_episodes(stored, mode, log, options, length, batch_size):
    dataset, log = stored(log)
    fields = [*STORED, "next_states", "has_next", "discounts", "returns_to_go"]
    arguments = {"batch_size": batch_size, "fields": fields, **options, **mode}
    seen = []
    for batch in dataset.sequences(length, **arguments) if length else dataset.padded_episodes(**arguments):
        masks, steps = batch["masks"], batch["step"]
        assert masks.shape[1] == (length or max(len(log[e]["actions"]) for e in batch["episode"][:, 0]))
        assert (batch["episode"] == batch["episode"][:, :1]).all() and masks[:, 0].all()
        assert (steps == np.where(masks, steps[:, :1] + np.arange(masks.shape[1]), -1)).all()
        for values in (batch["states"]["grid"], batch["next_states"]["x"], *map(batch.get, fields[-3:])):
            assert not values[~masks].any()
        for index in zip(*np.nonzero(masks), strict=True):
            seen.append((batch["episode"][index], steps[index]))
            assert_row(batch, index, transition(log[seen[-1][0]], steps[index], **options))
    assert sorted(seen) == kept_steps(log, "all")


@pytest.mark.parametrize(
    ("stride", "starts"), [(1, [0, 1, 2, 3]), (2, [0, 2, 4]), (None, [0, 4]), (6, [0, 6])]
)
def test_sequences_follow_their_stride_until_the_end_is_covered(tmp_path, stride, starts):
    (batch,) = write(tmp_path, [make_episode(length=7)]).sequences(4, stride=stride, shuffle=False)
    assert batch["step"][:, 0].tolist() == starts and batch.keys() == STORED | {"masks", "episode", "step"}


def test_fields_choose_the_keys_and_nothing_else_is_read(tmp_path, cache):
    dataset = write(
        tmp_path / "d", [make_episode(value=np.arange(5), game_states=[None] * 5), make_episode()]
    )
    next(tmp_path.glob("d/segments/*/states/c.0.0")).unlink()
    (batch,) = dataset[:1].transitions(fields=["value", "discounts"], shuffle=False)
    assert batch.keys() == {"value", "discounts", "episode", "step"} and batch["value"].tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]
    for name, cause in [
        ("value", "every episode"),
        ("game_states", "every episode"),
        ("valu", "not a field"),
    ]:
        with pytest.raises(RlkitError, match=cause):
            dataset.transitions(fields=[name])


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"keep": "some"},
        {"gamma": 2},
        {"n_step": 1.5},
        {"rank": 2, "world_size": 2},
        {"world_size": 2},
    ],
)
def test_wrong_options_are_refused_by_name(dataset, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        dataset.transitions(**options)


@pytest.mark.parametrize("distinct", [2, 3, 200, 10**6])
def test_large_batches_of_long_rows(tmp_path, distinct):
    rng = np.random.default_rng(0)
    states = [rng.integers(distinct, size=(41, 9, 17, 17)).astype(np.float32) for _ in range(4)]
    dataset = write(tmp_path, [make_episode(length=40, states=rows) for rows in states])
    for loader in (dataset.transitions(128), dataset.sequences(32, 8, fields=["states", "next_states"])):
        for batch in loader:
            for key, ahead in (("states", 0), ("next_states", 1)):
                expected = np.array(states)[batch["episode"], batch["step"] + ahead]
                expected[batch["step"] < 0] = 0
                np.testing.assert_array_equal(batch[key], expected)
