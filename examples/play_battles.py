"""A trained run as a poke-env player, against poke-env's heuristics on a private server.

npm install --ignore-scripts --omit=optional pokemon-showdown@0.11.11
python examples/play_battles.py runs/battle
"""

import argparse
import asyncio
import json

from poke_env.player import SimpleHeuristicsPlayer

from rlkit_converters.showdown.play import PolicyPlayer, local_server
from rlkit_trainers.battle import load_battle_model

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("run", help="the folder that `rlkit-data train battle` wrote")
parser.add_argument("--format", help="one with random teams; by default one that suits the run")
parser.add_argument("--battles", type=int, default=200)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_const", const=3, dest="battles", help="play three battles")
args = parser.parse_args()

with local_server(args.seed) as server:
    options = {"server_configuration": server, "max_concurrent_battles": 16}
    player = PolicyPlayer(load_battle_model(args.run), battle_format=args.format, **options)
    opponent = SimpleHeuristicsPlayer(battle_format=player.format, **options)
    asyncio.run(player.battle_against(opponent, n_battles=args.battles))
    result = {"format": player.format, "battles": player.n_finished_battles, "win_rate": player.win_rate}
    print(json.dumps(result | {"invalid_choices": player.invalid_choices}))
