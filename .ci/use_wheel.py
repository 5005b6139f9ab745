"""The main job, with only the core dependencies installed."""

import pickle
import subprocess
from pathlib import Path

import numpy as np

from rlkit_data import load_dataset

Path("logs").mkdir()
for number in range(3):
    episode = {"obs": np.full((10, 4), number, np.float32), "actions": [0, 1] * 5, "rewards": [1.0] * 10}
    Path(f"logs/episode_{number}.pkl").write_bytes(pickle.dumps(episode))
Path("steps.csv").write_text("episode;obs;action;reward\n1;0,5;0;1\n1;1,5;1;2\n")
for arguments in (
    *("convert logs -o d.rlkit", "info d.rlkit", "check d.rlkit", "verify d.rlkit"),
    *("report d.rlkit -o report.html", "convert steps.csv -o steps.rlkit"),
    *("export d.rlkit --to parquet -o tables", "convert tables -o again.rlkit"),
):
    subprocess.run(["rlkit-data", *arguments.split()], check=True)

(batch,) = load_dataset("d.rlkit").transitions(64, keep="all")
assert len(batch["step"]) == 30 and (batch["states"] == batch["episode"][:, None]).all()

assert load_dataset("steps.rlkit")[0]["states"].ravel().tolist() == [0.5, 1.5]
assert load_dataset("again.rlkit").episodes.equals(load_dataset("d.rlkit").episodes)

train = ["rlkit-data", "train", "bc", "d.rlkit", "-o", "run"]
training = subprocess.run(train, capture_output=True, text=True)
assert training.returncode == 1 and "rlkit-data[train]" in training.stderr, training.stderr
print("The bare wheel works.")
