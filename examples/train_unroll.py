"""Learn a sequence of tokens by heart, and replay it from its first token alone.

Tokens repeat and are followed by different ones, so the latent state has to count where it is.

    python examples/train_unroll.py FOLDER [--text TEXT] [--quick]
"""

import argparse
from pathlib import Path

import numpy as np

from rlkit_data import DatasetWriter
from rlkit_trainers import fit, load_policy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="where to write the dataset and the run")
parser.add_argument("--text", default="abracadabra abracadabra!")
parser.add_argument("--quick", action="store_true", help="learn only the first 11 letters")
arguments = parser.parse_args()
text = arguments.text[:11] if arguments.quick else arguments.text

alphabet, tokens = np.unique(list(text), return_inverse=True)
with DatasetWriter(arguments.folder / "tokens") as writer:
    writer.add({"states": tokens, "actions": tokens[1:]})  # The action is to say the next token.

steps = len(tokens) - 1
run = fit(
    "unroll",
    arguments.folder / "tokens",
    arguments.folder / "run",
    length=steps,
    stride=steps,
    epochs=2000,
    stop_loss=0.01,
    validation=0,
)
(replayed,) = load_policy(run).unroll(tokens[:1], steps)
print(f"summed loss {run.metrics[-1]['validation']['loss']:.4f} after {run.metrics[-1]['updates']} updates")
print("replayed:", text[0] + "".join(alphabet[replayed]))
