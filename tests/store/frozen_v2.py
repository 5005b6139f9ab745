"""What tests/fixtures/format_v2 holds. Neither it nor these values may ever change."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from rlkit_data import DatasetWriter, Frames, Video, VideoFile, set_fields
from tests.videos import scene, still, write_video

FILM = scene(40)
ROWS = [range(7), range(6, 19), range(20, 40, 3), range(5), range(3)]
"""The frames of the film in each episode's states, of which the last is its final state."""


def actions(steps):
    counts = np.arange(steps)
    return {"arm": {"joints": np.outer(counts, [0.5, -1]).astype("f4")}, "tool/kind": counts % 3}


def depth(rows):
    return FILM[rows, :4, :4, 0].astype(np.uint16) * 200


def freeze(path):
    with tempfile.TemporaryDirectory() as folder:
        options = {"x264-params": "keyint=8:min-keyint=8:scenecut=0:bframes=3:b-adapt=0:open-gop=1:qp=12"}
        file = write_video(Path(folder, "a.mp4"), FILM, options=options)
        with VideoFile(file) as video:
            cameras = [video.take(rows) for rows in ROWS[:3]]
    cameras += [Video("av1", 95).encode(FILM[:5]), Frames.from_images(still(f, quality=95) for f in FILM[:3])]
    with DatasetWriter(path, message="cameras and dict actions") as writer:
        for number, (rows, camera) in enumerate(zip(ROWS, cameras, strict=True)):
            episode = {"states": {"front": camera, "depth": depth(rows)}, "actions": actions(len(rows) - 1)}
            writer.add(episode | ({"render": Frames.lossless(FILM[:4, :8, :8, :1])} if number == 3 else {}))
    set_fields(path, lambda episode: {"rewards": np.ones(episode.num_steps)})


if __name__ == "__main__":
    freeze(sys.argv[1])
