"""The simulator and the encoder against the real teacher archive."""

import itertools
import pickle
import tarfile

import numpy as np

from rlkit_trainers.envs.bomberman import encode, rules
from rlkit_trainers.envs.bomberman.encoding import snapshot


def archive_episodes(shared):
    with tarfile.open(shared / "bomberman" / "teacher.tar.xz", "r|xz") as archive:
        for member in archive:
            if member.name.endswith(".pt"):
                yield member.name, pickle.loads(archive.extractfile(member).read())


def agents(game_state):
    return {agent[0]: agent for agent in (game_state["self"], *game_state["others"])}


def first_game(game_states):
    """The start of the round, with a coin under each crate that is later seen to hide one."""
    game = rules.new_game(np.random.default_rng(0))
    game.field[:], game.coins[:] = game_states[0]["field"], False
    for place in {place for game_state in game_states for place in game_state["coins"]}:
        game.coins[place] = True
    game.positions[:] = [agent[3] for agent in agents(game_states[0]).values()]
    return game


def possible_actions(name, before, after):
    """The log holds only its own agent's actions. The others' follow from where they end up."""
    if name not in before:
        return [rules.WAIT]
    if name not in after:
        return range(6)
    shift = tuple(np.subtract(after[name][3], before[name][3]))
    return (
        [rules.MOVES.index(shift)]
        if any(shift)
        else [rules.BOMB if before[name][2] > after[name][2] else rules.WAIT]
    )


def same(ours, theirs):
    return (
        all(ours[key] == theirs[key] for key in ("self", "others", "bombs", "step"))
        and sorted(ours["coins"]) == sorted(theirs["coins"])
        and all(np.array_equal(ours[key], theirs[key]) for key in ("field", "explosion_map"))
    )


def explain(game, names, action, reward, before, after):
    """The game after one step that gives the logged snapshot and reward, or None if no move order does."""
    others = [possible_actions(name, agents(before), agents(after)) for name in names[1:]]
    for order in itertools.permutations(range(4)):
        for actions in itertools.product([action], *others):
            trial = rules.Game(*(part.copy() for part in game))
            events = rules.advance(trial, np.array(actions), np.array(order))
            if (
                same(snapshot(trial, names, after["step"]), after)
                and abs(events[0] @ rules.EVENT_REWARDS - reward) < 1e-9
            ):
                return trial
    return None


def test_every_state_and_every_step_of_the_archive_is_reproduced(shared):
    checked = 0
    for file, episode in archive_episodes(shared):
        game_states = episode["game_states"]
        assert (
            np.stack([encode(game_state) for game_state in game_states]).tobytes()
            == episode["states"].tobytes()
        )
        game, names = first_game(game_states), list(agents(game_states[0]))
        for step, pair in enumerate(itertools.pairwise(game_states)):
            game = explain(game, names, episode["teacher_actions"][step], episode["rewards"][step], *pair)
            assert game is not None, f"{file}: the rules cannot give step {step}"
            assert not rules.is_decided(game)
            checked += 1
    assert checked == 49_652 - 300
