"""Play a trained policy against a random legal player in Showdown's own simulator, which needs node.

npm install --ignore-scripts --omit=optional pokemon-showdown@0.11.11
NODE_PATH=node_modules python examples/play_battles.py runs/battle --format gen9randombattle
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlkit_converters.showdown import Embedder, LiveBattle, codec_of
from rlkit_data.errors import RlkitError
from rlkit_trainers.battle import load_battle_model

Player = Callable[[LiveBattle, np.ndarray], int]


def play(run: str, format: str, battles: int, seed: int) -> dict[str, float]:
    model = load_battle_model(run)
    codec, embedder = codec_of(model.schema), Embedder(model.schema.fields["states"].feature_names or ())
    rng = np.random.default_rng(seed)

    def policy(battle: LiveBattle, mask: np.ndarray) -> int:
        return int(model.act(embedder.embed(battle.state)[None], mask[None])[0])

    def random(battle: LiveBattle, mask: np.ndarray) -> int:
        return int(rng.choice(np.flatnonzero(mask)))

    def answer(player: Player, battle: LiveBattle) -> str | None:
        if (decision := battle.decision()) is None:
            return None
        if battle.state.header.slots != codec.slots:
            sys.exit(f"{run} learnt {codec.name}, which {format} is not. Choose another --format.")
        if player is policy:  # A switch that a hidden ability may forbid is not worth a refusal.
            for slot in decision.request.get("active", ()):
                slot["trapped"] = slot.get("trapped") or slot.get("maybeTrapped")
        return codec.decode(player(battle, codec.mask(decision.request)), decision.kind)

    counts: Counter[str] = Counter()
    command = ["node", str(Path(__file__).with_name("battle_simulator.js"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as node:
        for number in range(battles):
            ours, theirs = ("p1", "p2") if number % 2 == 0 else ("p2", "p1")
            players, views = {ours: policy, theirs: random}, {ours: LiveBattle(), theirs: LiveBattle()}
            messages = ask(node, {"format": format, "seed": [1, seed, number]})
            while not any(message.startswith("end\n") for message in messages):
                counts.update(deliver(messages, views, ours))
                choices = {side: answer(players[side], views[side]) for side in views}
                inputs = [f">{side} {choice}" for side, choice in choices.items() if choice]
                if not inputs:
                    sys.exit(f"The simulator refused a choice: {messages}")
                messages = ask(node, {"input": "\n".join(inputs)})
            counts.update(deliver(messages, views, ours))
            counts["wins"] += views[ours].record().winner == ours
    rate = counts["wins"] / battles
    errors = {name: counts[name] for name in ("invalid_choices", "unavailable_choices")}
    return {
        "battles": battles,
        "win_rate": rate,
        "standard_error": math.sqrt(rate * (1 - rate) / battles),
        **errors,
    }


def ask(node: "subprocess.Popen[str]", command: Mapping[str, Any]) -> list[str]:
    assert node.stdin and node.stdout
    print(json.dumps(command), file=node.stdin, flush=True)
    if reply := node.stdout.readline():
        return json.loads(reply)
    sys.exit("The simulator stopped. Check --format, and that NODE_PATH leads to pokemon-showdown.")


def deliver(messages: list[str], views: Mapping[str, LiveBattle], ours: str) -> list[str]:
    """Pass the simulator's messages on, and name each refusal of a choice of ours.

    Both views get the private half of a `|split|`; each rounds the foe's HP for itself.
    """
    refusals = []
    for message in messages:
        kind, _, body = message.partition("\n")
        if kind == "update":
            for view in views.values():
                view.feed(body)
        elif kind == "sideupdate":
            side, _, body = body.partition("\n")
            views[side].feed(body)
            if body.startswith("|error|") and side == ours:
                # "Unavailable" is a move that the request offered and a foe's Imprison turned out to seal.
                refusals.append("unavailable_choices" if "[Unavailable" in body else "invalid_choices")
    return refusals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", help="the folder that `rlkit-data train battle` wrote")
    parser.add_argument("--format", help="by default, a generation 9 format that suits the run")
    parser.add_argument("--battles", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_const", const=3, dest="battles", help="play three battles")
    args = parser.parse_args()
    if args.battles < 1 or not 0 <= args.seed < 1 << 16:
        parser.error("--battles must be at least 1, and --seed from 0 to 65535")
    if shutil.which("node") is None:
        sys.exit("Playing needs node and the pokemon-showdown package. See --help.")
    usual = {"singles": "gen9randombattle", "doubles": "gen9randomdoublesbattle", "vgc": "gen9vgc2025regi"}
    try:
        format = args.format or usual[codec_of(load_battle_model(args.run).schema).name]
        print(json.dumps({"format": format, **play(args.run, format, args.battles, args.seed)}))
    except RlkitError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
