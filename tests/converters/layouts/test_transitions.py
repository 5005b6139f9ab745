"""Transitions in pickles: tuples, step dicts, and the objects that hold them."""

import collections
import dataclasses
import os
import pickle
import random
import sys
import types

import numpy as np
import pytest

from tests.conversion.test_rejection import Calls
from tests.converters.layouts.walks import Walk, assert_read, rows, walks
from tests.converters.played import converted, refusal
from tests.episodes import dump

EPISODES = walks(0, [7, 5, 9, 6], discrete=True)
EPISODES = [dataclasses.replace(walk, terminated=n % 2 == 0) for n, walk in enumerate(EPISODES)]
CONTINUOUS = [dataclasses.replace(walk, actions=walk.states[1:] / 4) for walk in EPISODES]
TILES = [
    Walk(10 * n + np.arange(len(w) + 1) // 2 + 10, w.actions, w.rewards, w.terminated)
    for n, w in enumerate(EPISODES)
]


def steps(order, episodes=EPISODES):
    """`order` has a letter for each slot; n is the next state, and m is 1 - d."""
    columns = rows(episodes)
    ended = columns["terminated"]
    slots = {
        "s": columns["obs"],
        "a": columns["action"],
        "r": columns["reward"].tolist(),
        "n": columns["next_obs"],
    }
    slots |= {
        "d": ended.tolist(),
        "f": ended * 1.0,
        "m": 1.0 - ended,
        "t": columns["truncated"],
        "i": [{}] * len(ended),
    }
    slots |= {
        "N": [None if end else state for end, state in zip(ended, slots["n"], strict=True)],
        "p": -columns["reward"],
    }
    return list(zip(*(slots[letter] for letter in order), strict=True))


@pytest.fixture
def elsewhere(monkeypatch):
    """Pickles instances of classes from a module that is gone by the time they are read."""
    module = types.ModuleType("somebodys_agent")

    def dumped(path, make, protocol=4):
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, module.__name__, module)
            return dump(path, make(module), protocol)

    module.Transition = collections.namedtuple("Transition", "a b c d e", module=module.__name__)
    for name, bases in {"Memory": (), "Tree": (), "Step": (), "Listed": (list,)}.items():
        setattr(module, name, type(name, bases, {"__module__": module.__name__}))
    return dumped


def made(kind, **attributes):
    instance = kind()
    vars(instance).update(attributes)
    return instance


@pytest.mark.parametrize(
    "episodes", [EPISODES, CONTINUOUS, TILES], ids=["choices", "like states", "one number"]
)
@pytest.mark.parametrize(
    "order", ["sarnd", "sanrd", "sarnf", "sarnm", "sardn", "snard", "sarndt", "sarndi", "sarndp"]
)
def test_the_values_tell_the_order_of_the_slots(tmp_path, order, episodes):
    assert_read(dump(tmp_path / "f.pkl", steps(order, episodes)), episodes)


@pytest.mark.parametrize("order", ["sarN", "saNr", "sarNd"])
def test_a_next_state_of_none_terminates(tmp_path, order):
    expected = [walk.without_final() if walk.terminated else walk for walk in EPISODES]
    assert_read(dump(tmp_path / "f.pkl", steps(order)), expected)


def test_the_next_action_of_sarsa_is_no_end_flag(tmp_path):
    episodes = [dataclasses.replace(walk, actions=walk.actions % 2, terminated=False) for walk in EPISODES]
    tuples = steps("sarn", episodes)
    sarsa = [(*step, following[1]) for step, following in zip(tuples, [*tuples[1:], tuples[0]], strict=True)]
    assert_read(dump(tmp_path / "f.pkl", sarsa), episodes)


def batched(step):
    import torch

    return (
        torch.tensor(step[0])[None],
        torch.tensor([[step[1]]]),
        torch.tensor([step[2]]),
        torch.tensor(step[3])[None],
        step[4],
    )


HOLDERS = {
    "a deque": lambda tuples: collections.deque(tuples, 100),
    "lists": lambda tuples: [[np.asarray(cell).tolist() for cell in step] for step in tuples],
    "tensors with a batch axis": lambda tuples: list(map(batched, tuples)),
    "an array of objects": lambda tuples: np.array(tuples, object),
    "an unused end": lambda tuples: [*tuples, None, None],
    "a list for each episode": lambda _: [steps("sarnd", [walk]) for walk in EPISODES],
    "a checkpoint": lambda tuples: {"memory": tuples, "losses": [(n, 0.5 / n, 2.5, -n) for n in (1, 2, 3)]},
    "columns": lambda tuples: tuple(map(np.array, zip(*tuples, strict=True))),
    "step dicts": lambda tuples: [
        dict(zip(("s", "a", "r", "s_", "done"), step, strict=True)) for step in tuples
    ],
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_however_the_tuples_are_held(tmp_path, holder):
    assert_read(dump(tmp_path / "f.pkl", HOLDERS[holder](steps("sarnd"))), EPISODES)


@pytest.mark.parametrize("episodes", [EPISODES, CONTINUOUS], ids=["discrete", "continuous"])
@pytest.mark.parametrize("following", ["next_state", "new_state"])
def test_step_dicts_in_a_list_or_dumped_one_by_one(tmp_path, episodes, following):
    dicts = [
        dict(zip(("state", "action", "reward", following, "done"), s, strict=True))
        for s in steps("sarnd", episodes)
    ]
    assert_read(dump(tmp_path / "f.pkl", dicts), episodes)
    (tmp_path / "g.pkl").write_bytes(b"".join(map(pickle.dumps, steps("sarnd", episodes))))
    assert_read(tmp_path / "g.pkl", episodes)


def test_steps_of_parallel_environments(tmp_path):
    episodes = walks(1, [8, 8, 8])
    tuples = [
        tuple(map(np.stack, zip(*step, strict=True)))
        for step in zip(*(steps("sarnd", [w]) for w in episodes), strict=True)
    ]
    assert_read(dump(tmp_path / "f.pkl", tuples), episodes)


def test_tuples_in_a_npy_file(tmp_path):
    np.save(tmp_path / "memory.npy", np.array(steps("sarnd"), object))
    assert_read(tmp_path / "memory.npy", EPISODES)


def test_shuffled_tuples_of_single_numbers_need_the_flag(tmp_path):
    tuples = steps("sarnd", [dataclasses.replace(w, states=w.states[:, 0]) for w in EPISODES])[::-1]
    assert "--layout sars" in refusal(dump(tmp_path / "f.pkl", tuples))
    dataset = converted(tmp_path / "f.pkl", layout="sars")
    assert [(e["states"][0], e["actions"][0], e["rewards"][0], e.final_state) for e in dataset] == [
        t[:4] for t in tuples
    ]


@pytest.mark.parametrize(("order", "slots"), [("sar", "012"), ("saprnd", "013")])
def test_slots_that_the_values_cannot_tell_are_named_by_map(tmp_path, order, slots):
    path = dump(tmp_path / "f.pkl", steps(order, EPISODES[:1]))
    assert "--map 0=states" in refusal(path)
    (episode,) = converted(path, renames=dict(zip(slots, ("states", "actions", "rewards"), strict=True)))
    assert episode["rewards"].tolist() == EPISODES[0].rewards.tolist()


def test_a_tuple_of_another_length_is_named(tmp_path):
    tuples = steps("sarnd")
    tuples[3] = tuples[3][:4]
    assert "(state, info)" in refusal(
        dump(tmp_path / "g.pkl", [((TUPLES[0][0], {}), *TUPLES[0][1:]), *TUPLES[1:]])
    )
    assert "item 3 is a tuple of 4, not a tuple of 5" in refusal(dump(tmp_path / "f.pkl", tuples))


def arrays(module, size, position):
    columns = {name: np.roll(column, position, 0) for name, column in rows(EPISODES).items()}
    count = len(columns["obs"])
    columns = {
        name: np.concatenate([c, np.ones((size - count, *c.shape[1:]), c.dtype)])
        for name, c in columns.items()
    }
    names = {
        "obs_buf": "obs",
        "obs2_buf": "next_obs",
        "act_buf": "action",
        "rew_buf": "reward",
        "done_buf": "terminated",
    }
    return made(
        module.Memory,
        **{ours: columns[name] for ours, name in names.items()},
        ptr=position or count % size,
        size=count,
    )


TUPLES = steps("sarnd")
OBJECTS = {
    "named tuples": lambda m: [m.Transition(*step) for step in TUPLES],
    "a deque": lambda m: made(
        m.Memory,
        buffer=collections.deque(TUPLES),
        capacity=99,
        random=random.Random(0),
        legacy=np.random.RandomState(0),
    ),
    "a full ring": lambda m: made(
        m.Memory, memory=[*TUPLES[-3:], *TUPLES[:-3]], position=3, rng=np.random.default_rng(0)
    ),
    "a sum tree": lambda m: made(
        m.Memory, tree=made(m.Tree, data=np.fromiter([*TUPLES, 0, 0], object), write=27)
    ),
    "a list of its own": lambda m: m.Listed(TUPLES),
    "step objects": lambda m: [
        made(m.Step, **dict(zip(("obs", "action", "reward", "next_obs", "done"), s, strict=True)))
        for s in TUPLES
    ],
    "arrays, partly used": lambda m: arrays(m, size=40, position=0),
    "arrays, full": lambda m: arrays(m, size=27, position=10),
    "in a checkpoint": lambda m: {
        "optimizer": {"state": {}, "param_groups": []},
        "replay": arrays(m, size=27, position=10),
    },
}


@pytest.mark.parametrize(("protocol", "trusted"), [(0, False), (2, False), (5, False), (4, True)])
@pytest.mark.parametrize("kind", OBJECTS)
def test_objects_whose_class_cannot_be_imported(tmp_path, elsewhere, kind, protocol, trusted):
    assert_read(elsewhere(tmp_path / "f.pkl", OBJECTS[kind], protocol), EPISODES, trust_pickle=trusted)


@pytest.mark.parametrize("protocol", [0, 4])
def test_a_buffer_that_calls_code_is_refused(tmp_path, elsewhere, protocol):
    call = Calls(os.mkdir, (str(tmp_path / "ran"),))
    message = refusal(
        elsewhere(tmp_path / "f.pkl", lambda m: made(m.Memory, buffer=TUPLES, hook=call), protocol)
    )
    assert ".mkdir, which is not on the allow-list" in message and not (tmp_path / "ran").exists()


def test_an_object_among_the_steps_is_not_stored_in_part(tmp_path, elsewhere):
    path = elsewhere(tmp_path / "f.pkl", lambda m: [(*step, made(m.Step, x=1)) for step in TUPLES])
    assert "somebodys_agent.Step, which is not on the allow-list" in refusal(path)
    assert "needs the module somebodys_agent" in refusal(path, "--trust-pickle")
    assert_read(path, EPISODES, renames={"5": ""})


def test_a_buffer_cannot_claim_an_episode_by_repeating_one_array(tmp_path, elsewhere):
    state = np.zeros(10**5)
    path = elsewhere(
        tmp_path / "f.pkl", lambda m: made(m.Memory, buffer=[(state, 0, 0.5, state, False)] * 10**6)
    )
    assert "absurd" in refusal(path)


def test_a_buffer_that_holds_itself(tmp_path, elsewhere):
    def circular(module):
        memory = made(module.Memory, buffer=TUPLES)
        memory.owner = {"memory": memory}
        return memory

    assert_read(elsewhere(tmp_path / "f.pkl", circular), EPISODES)


def test_a_file_from_joblib_is_named(tmp_path):
    import joblib

    joblib.dump(rows(EPISODES), tmp_path / "f.pkl")
    assert "from joblib.dump" in refusal(tmp_path / "f.pkl")
