"""The toolkit on Bomberman: collect a teacher's games, convert and check them, train a student, and play.

python examples/demo.py FOLDER [--quick]
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from rlkit_trainers import evaluate

OUTPUTS = ("raw", "games.rlkit", "first", "student")


def rlkit_data(*arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    print("\n$ rlkit-data", *words, flush=True)
    subprocess.run([sys.executable, "-m", "rlkit_data", *words], check=True)


def main(folder: Path, quick: bool) -> None:
    raw, dataset, first, student = (folder / name for name in OUTPUTS)
    marker = folder / ".demo"
    if marker.exists():
        for name in OUTPUTS:
            shutil.rmtree(folder / name, ignore_errors=True)
    elif any((folder / name).exists() for name in OUTPUTS):
        sys.exit(f"{folder} holds files that the demo did not write. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    games, epochs, rounds = (2, 1, 2) if quick else (64, 5, 50)

    rlkit_data("collect", "--episodes", games, "--raw", "-o", raw)
    rlkit_data("convert", raw, "-o", dataset, "--time-limit", 400)
    rlkit_data("check", dataset)
    rlkit_data("train", "bc", dataset, "-o", first, "--epochs", epochs, "--max-minutes", 1)
    # DAgger: the student plays, and learns what the teacher would have done in the trouble it gets into.
    rlkit_data("collect", "--policy", first, "--episodes", games, "-o", dataset)
    rlkit_data("train", "bc", dataset, "-o", student, "--init", first, "--epochs", epochs, "--max-minutes", 1)

    print(f"\nScore over {rounds} games, with its standard error:")
    for name, player in {"teacher": "teacher", "student": student, "random": "random"}.items():
        gif = folder / "game.gif" if name == "student" else None
        result = evaluate(player, env="bomberman", episodes=rounds, gif=gif)
        print(f"  {name:8} {result['mean_score']:5.2f} +- {result['score_standard_error']:.2f}", flush=True)
    print(f"One of the student's games (it is blue): {folder / 'game.gif'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write; an earlier demo there is replaced")
    parser.add_argument("--quick", action="store_true", help="two games and one epoch")
    main(**vars(parser.parse_args()))
