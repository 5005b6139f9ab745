import contextlib
import datetime
from collections import OrderedDict, deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rlkit_data.errors import FormatError
from rlkit_data.store.irregular import decode, encode
from tests.episodes import assert_same, teacher_episode

keys = st.none() | st.integers() | st.text(max_size=3) | st.tuples(st.integers(0, 3), st.text(max_size=1))
numeric = (
    arrays.integer_dtypes(endianness="=") | arrays.floating_dtypes(endianness="=") | arrays.boolean_dtypes()
)
leaves = st.one_of(
    keys,
    st.booleans(),
    st.floats(),
    st.complex_numbers(),
    st.binary(max_size=4),
    st.dates(),
    st.frozensets(keys, max_size=3),
    numeric.flatmap(arrays.from_dtype),
    arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0, max_side=3)),
)
values = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.lists(inner, max_size=4).map(tuple),
        st.dictionaries(keys, inner, max_size=3),
        st.lists(st.fixed_dictionaries({"a": inner, "b": st.tuples(inner, inner)}), max_size=3),
    ),
    max_leaves=15,
)


@given(values)
@settings(max_examples=300)
def test_values_come_back_equal_and_with_their_types(value):
    assert_same(decode(encode(value)), value)


@given(st.integers(0, 2**32), st.sampled_from(["i1", "f4", "f8", "U1", "?"]), st.booleans())
def test_boards_that_change_slowly_come_back(seed, dtype, ragged):
    rng = np.random.default_rng(seed)
    boards = [rng.integers(3, size=(6, 5))]
    for _ in range(10):
        boards.append(np.where(rng.random((6, 5)) < 0.03, 7, boards[-1]))
    boards = [board.astype(dtype) for board in boards] + [np.zeros(4, dtype)] * ragged
    assert_same(decode(encode(boards)), boards)


@pytest.mark.parametrize(
    "value",
    [
        teacher_episode()["game_states"],
        [
            1,
            True,
            1.0,
            np.int64(1),
            np.bool_(True),
            "1",
            np.str_("1"),
            b"1",
            bytearray(b"1"),
            2**80,
            -(2**63),
        ],
        OrderedDict(b=deque([1]), a={2, 3}),
        [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {}, {1: 1}, {True: 1}],
        np.array([[1, "a"], [None, (2, 3)]], object),
        np.zeros(2, [("x", "<f4"), ("y", "i2", (2,))]),
        np.asfortranarray(np.arange(6).reshape(2, 3)),
        [np.datetime64("2020-01-01"), np.datetime64("2020-01-01T10:00"), datetime.datetime(2020, 1, 1, 3)],
        "\ud800 is half a character",
    ],
)
def test_awkward_values(value):
    assert_same(decode(encode(value)), value)


def test_decoded_arrays_are_writable_and_apart():
    first, second = decode(encode([np.zeros(20), np.zeros(20)]))
    first[0] = 1
    assert second[0] == 0


def test_what_is_not_plain_data_is_refused_by_type():
    with pytest.raises(FormatError, match=r"builtins\.object"):
        encode({"a": [object()]})
    with pytest.raises(FormatError, match="MaskedArray"):
        encode(np.ma.masked_equal([1, 2], 1))


def test_runaway_values_are_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(FormatError, match="contains itself"):
        encode(loop)
    for kind in (list, tuple):
        bomb = [0]
        for _ in range(12):
            bomb = kind([bomb] * 10)
        with pytest.raises(FormatError, match="more than"):
            encode(bomb, max_values=10**6)


def test_damaged_bytes_give_an_error_or_plain_data():
    data = encode(teacher_episode(length=3)["game_states"])
    for size in range(0, len(data), 37):
        with pytest.raises(FormatError):
            decode(data[:size])
    for position in range(0, len(data), 13):
        with contextlib.suppress(FormatError):
            encode(decode(data[:position] + b"k" + data[position + 1 :]))
