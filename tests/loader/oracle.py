"""What the loaders must give, worked out step by step from plain episodes."""

import numpy as np


def random_episodes(seed, lengths, masks=False, early_ends=False):
    rng = np.random.default_rng(seed)
    episodes = []
    for length in lengths:
        terminations = rng.random(length) < (0.2 if early_ends else 0)
        terminations[-1] = rng.random() < 0.5
        rows = length + rng.integers(2)  # One more is a final state.
        episode = {
            "states": {"grid": rng.integers(2, size=(rows, 2, 40)) / 3, "x": rng.normal(size=rows)},
            "actions": rng.integers(3, size=length),
            "rewards": rng.normal(size=length),
            "terminations": terminations,
            "truncations": (np.arange(length) == length - 1) & ~terminations,
        }
        if masks and rng.random() < 0.8:
            episode["action_masks"] = rng.random((length, 3)) < 0.5
        episodes.append(episode)
    return episodes


def transition(episode, t, n_step=1, gamma=0.99, frame_stack=None):
    length, logged = len(episode["actions"]), len(episode["states"]["x"])
    k = 1
    while k < n_step and t + k < length and not episode["terminations"][t + k - 1]:
        if t + k + 1 >= logged and not episode["terminations"][-1]:
            break  # One more step would lead to a state that was not logged.
        k += 1
    last, has_next = t + k - 1, t + k < logged
    following = t + k if has_next else t
    masks = [*episode.get("action_masks", np.ones((length, 3), bool)), np.ones(3, bool)]

    def state(step):
        frames = [max(0, step - back) for back in reversed(range(frame_stack))] if frame_stack else step
        return {key: rows[frames] for key, rows in episode["states"].items()}

    to_go, discount = 0, 1
    for i in range(t, length):
        to_go, discount = to_go + discount * episode["rewards"][i], discount * gamma
        if episode["terminations"][i]:
            break
    return {
        "states": state(t),
        "next_states": state(following),
        "actions": episode["actions"][t],
        "teacher_actions": episode["actions"][t],
        "rewards": sum(gamma**i * episode["rewards"][t + i] for i in range(k)),
        "terminations": episode["terminations"][last],
        "truncations": episode["truncations"][last],
        "dones": episode["terminations"][last] or episode["truncations"][last],
        "discounts": 0 if episode["terminations"][last] else gamma**k,
        "has_next": has_next,
        "action_masks": masks[t],
        "next_action_masks": masks[following],
        "returns_to_go": to_go,
        "step": t,
    }


def kept_steps(episodes, keep):
    return [
        (number, t)
        for number, episode in enumerate(episodes)
        for t in range(len(episode["actions"]))
        if keep == "all"
        or t + 1 < len(episode["states"]["x"])
        or (keep == "learnable" and episode["terminations"][t])
    ]


def assert_row(batch, index, expected):
    for key, values in batch.items():
        if isinstance(values, dict):
            for part, rows in values.items():
                np.testing.assert_array_equal(rows[index], expected[key][part], err_msg=key, strict=True)
        elif key not in ("episode", "masks"):
            np.testing.assert_allclose(values[index], expected[key], rtol=1e-6, atol=1e-6, err_msg=key)


def steps_of(batches):
    return [
        pair
        for batch in batches
        for pair in zip(batch["episode"].tolist(), batch["step"].tolist(), strict=True)
    ]
