"""Train the battle policy, and see what it predicts on battles that it never saw.

rlkit-data convert logs/ -o battles.rlkit
python examples/train_battle.py battles.rlkit runs/battle
"""

import argparse

from rlkit_data import load_dataset
from rlkit_trainers import fit
from rlkit_trainers.battle import analyze, load_battle_model

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("dataset")
parser.add_argument("run", nargs="?", default="runs/battle")
parser.add_argument("--epochs", type=int)
parser.add_argument("--quick", action="store_true", help="train for one epoch")
args = parser.parse_args()

train, test = load_dataset(args.dataset).split(0.8, 0.2, seed=0, group_by="battle")
fit("battle", train, args.run, epochs=1 if args.quick else args.epochs)
report = analyze(load_battle_model(args.run), test)

for kind, row in report["by_decision"].items():
    print(f"{kind:12} top-1 {row['top_1']:.1%}, random {row['random_top_1']:.1%} ({row['steps']} steps)")
for stage, row in report["wins_by_stage"].items():
    print(f"{stage:12} Brier score of wins {row['brier']:.3f}, constant {row['baseline_brier']:.3f}")
