import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rlkit_trainers import evaluate
from rlkit_trainers.envs import make_env
from rlkit_trainers.envs.bomberman import OPPONENTS, BombermanEnv, encode, rules
from rlkit_trainers.envs.bomberman.encoding import snapshot
from rlkit_trainers.envs.bomberman.rules import BOMB, CRATE, DOWN, FLOOR, LEFT, RIGHT, UP, WAIT

NAMES = ["a_0", "a_1", "b_0", "b_1"]


def empty_board(*positions):
    game = rules.new_game(np.random.default_rng(0))
    game.field[game.field == CRATE], game.coins[:] = FLOOR, False
    game.positions[:] = [*positions, (15, 1), (1, 15), (15, 15)][:4]
    return game


def step(game, *actions, order=(0, 1, 2, 3)):
    return rules.advance(game, np.array([*actions, WAIT, WAIT, WAIT][:4]), np.array(order))


def test_a_new_board_has_free_corners_and_nine_hidden_coins():
    game = rules.new_game(np.random.default_rng(3))
    assert sorted(map(tuple, game.positions)) == [(1, 1), (1, 15), (15, 1), (15, 15)]
    assert all(game.field[place] == FLOOR for place in [(1, 1), (1, 2), (2, 1), (15, 14), (14, 15)])
    assert (game.field == rules.WALL).sum() == 64 + 49
    assert list(game.field[game.coins]) == [CRATE] * 9


def test_the_life_of_a_bomb():
    game, seen = empty_board((1, 1)), []
    for action in (BOMB, RIGHT, RIGHT, DOWN, WAIT, WAIT, WAIT):
        step(game, action)
        shown = snapshot(game, NAMES, 1)
        seen.append(([timer for _, timer in shown["bombs"]], shown["explosion_map"].sum(), shown["self"][2]))
    ticking = [([timer], 0, False) for timer in (3, 2, 1, 0)]
    assert seen == [*ticking, ([], 7, False), ([], 0, False), ([], 0, True)]


@pytest.mark.parametrize(("waits", "dies"), [(0, True), (1, True), (2, False)])
def test_a_blast_kills_for_two_steps(waits, dies):
    game = empty_board((1, 1))
    for action in (BOMB, RIGHT, RIGHT, DOWN, *[WAIT] * waits, UP):
        events = step(game, action)
    assert (not game.alive[0], bool(events[0, rules.HIT_ITSELF])) == (dies, dies)


def test_a_blast_passes_crates_stops_at_walls_and_scores_for_its_dead_owner():
    game = empty_board((2, 1), (5, 1), (2, 3))
    game.field[3:5, 1], game.field[6, 1], game.coins[4, 1] = CRATE, CRATE, True
    rewards = [step(game, action)[0] @ rules.EVENT_REWARDS for action in (BOMB, WAIT, WAIT, WAIT, WAIT)]
    assert list(game.alive) == [False, False, True, True]
    assert np.argwhere(game.field == CRATE).tolist() == [[6, 1]]
    assert game.scores[0] == 5
    assert rewards[-1] == pytest.approx(-0.2 + 2 * 0.3 + 0.2 + 50 - 10 - 15)


@pytest.mark.parametrize(("order", "ends"), [((0, 1, 2, 3), [2, 3]), ((1, 0, 2, 3), [1, 2])])
def test_the_first_to_move_gets_a_contested_tile_and_its_coin(order, ends):
    game = empty_board((1, 1), (3, 1))
    game.coins[2, 1] = True
    events = step(game, RIGHT, LEFT, order=order)
    assert list(game.positions[:2, 0]) == ends
    assert game.scores[order[0]] == events[order[1], rules.INVALID] == 1


def test_the_last_agent_plays_on_until_nothing_is_left():
    game = empty_board((1, 1))
    game.alive[1:], game.coins[2, 1] = False, True
    assert not rules.is_decided(game)
    step(game, RIGHT)
    assert rules.is_decided(game)


@pytest.mark.parametrize("name", ["bomberman", "maze"])
def test_environments_follow_the_gymnasium_api(name):
    env = make_env(name).unwrapped
    check_env(env)
    assert env.observation_space.contains(env.reset(seed=0)[0])


@pytest.mark.parametrize("opponents", OPPONENTS)
def test_the_observation_is_the_encoded_game_state(opponents):
    env = gymnasium.make("rlkit/Bomberman-v0", opponents=opponents)
    state, info = env.reset(seed=1)
    assert info["game_state"]["others"][-1][0] == f"{opponents}_1"
    for _ in range(30):
        np.testing.assert_array_equal(state, encode(info["game_state"]))
        state, *_, info = env.step(env.unwrapped.teacher_action())


def test_the_teacher_escapes_its_own_bombs():
    env, survived, bombs = BombermanEnv("random_agent"), 0, 0
    for seed in range(20):
        env.reset(seed=seed)
        done = False
        while not done:
            _, _, terminated, truncated, _ = env.step(env.teacher_action())
            done, bombs = terminated or truncated, bombs + (env.game.countdowns[0] == 3)
        survived += env.game.alive[0]
    assert bombs > 300
    assert survived >= 19


def test_teachers_score_and_a_random_player_does_not():
    assert evaluate("teacher", env="bomberman", episodes=30)["mean_score"] > 3
    assert evaluate("random", env="bomberman", episodes=30)["mean_score"] < 0.2


def test_the_mazes_teacher_takes_the_known_shortest_path():
    env, steps, done = make_env("maze").unwrapped, 0, False
    while env.reset()[0] != 15:  # Sutton and Barto's start, in the third row of the first column.
        pass
    while not done:
        _, reward, done, _, _ = env.step(env.teacher_action())
        steps += 1
    assert (steps, reward) == (14, 1)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="no opponent 'nobody'"):
        BombermanEnv("nobody")
    with pytest.raises(ValueError, match="Action 6"):
        BombermanEnv().step(6)


def test_scripted_play_loads_no_torch():
    code = "import sys, rlkit_trainers as t; t.evaluate('teacher', env='bomberman', episodes=1); t.collect"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
