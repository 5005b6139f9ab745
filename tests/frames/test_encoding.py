"""`--video`, and the same for a writer."""

import numpy as np
import pytest

from rlkit_data import FormatError, Frames, RlkitError, Video, convert, load_dataset
from tests.episodes import write
from tests.running import cli, cli_json
from tests.videos import error, scene, still

CODECS = ["av1", "h264", "jpeg"]


def save_log(path, lengths=(11, 20)):
    """Episodes end to end, each with its final state."""
    pixels = scene(sum(lengths) + len(lengths))
    ends = np.isin(np.arange(sum(lengths)), np.cumsum(lengths) - 1)
    np.savez(path, observations=pixels, actions=np.arange(len(ends)) % 3, rewards=ends * 1.0, terminals=ends)
    return np.split(pixels, np.cumsum(np.add(lengths, 1))[:-1])


def codecs_of(path, name="states"):
    steps = load_dataset(path).read(0, lazy=True)[name]
    return steps.codecs if isinstance(steps, Frames) else None


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("shape", [(48, 64, 3), (37, 51, 3), (32, 32, 1)])
def test_each_frame_is_nearest_to_its_own_original(codec, shape):
    pixels = scene(19, *shape[:2])[..., : shape[2]]
    decoded = np.asarray(Video(codec).encode(pixels))
    assert error(decoded, pixels) < 5
    assert [np.argmin([error(frame, other) for other in pixels]) for frame in decoded] == list(range(19))


@pytest.mark.parametrize("codec", CODECS)
def test_quality_trades_size_for_error(codec):
    pixels = scene(16)
    low, high = (Video(codec, quality).encode(pixels) for quality in (10, 95))
    assert low.encoded_bytes < high.encoded_bytes and error(high, pixels) < error(low, pixels)


@pytest.mark.parametrize("codec", CODECS)
def test_convert_encodes_on_request_and_says_so(tmp_path, codec):
    given = save_log(tmp_path / "log.npz")
    said = cli("convert", tmp_path / "log.npz", "-o", tmp_path / "d", "--video", codec, "--quality", 90)
    assert f"encoded 'states' as {codec} at quality 90, at a loss" in said.stderr
    assert codecs_of(tmp_path / "d") == {codec} and cli_json("info", tmp_path / "d")["format_version"] == 2
    for episode, pixels in zip(load_dataset(tmp_path / "d"), given, strict=True):
        assert error(episode["states"], pixels[:-1]) < 4 and error(episode.final_state, pixels[-1]) < 4


def test_frames_stay_raw_until_they_are_replaced(tmp_path):
    log, path = tmp_path / "log.npz", tmp_path / "d"
    given = save_log(log)
    convert(log, path)
    np.testing.assert_array_equal(load_dataset(path)[1]["states"], given[1][:-1])
    assert cli_json("info", path)["format_version"] == 1
    assert "Pass --replace" in convert(log, path, video="h264").warnings[0] and codecs_of(path) is None
    assert convert(log, path, video="h264", replace=True).removed == 2 and codecs_of(path) == {"h264"}
    assert convert(log, path, video="h264", replace=True).revision is None


def test_only_cameras_lose_anything(tmp_path):
    pixels = scene(9)
    kept = {
        "depth": pixels[..., :1].astype(np.uint16) * 200,
        "rgba": pixels[..., [0, 1, 2, 0]],
        "labels": pixels % 4,
    }
    kept |= {"planes": pixels.transpose(0, 3, 1, 2), "grey": pixels[..., 0], "board": pixels[:, :8, :8]}
    episode = {"states": {"front": pixels, **kept}, "actions": [0] * 8, "render": pixels[:8]}
    dataset = write(tmp_path, [episode], video=Video("av1", lossless="labels"))
    assert dataset._view.snapshot.manifest.segments[0].encoded == ("states/front", "render")
    for name, steps in kept.items():
        np.testing.assert_array_equal(dataset[0]["states"][name], steps[:-1])
        np.testing.assert_array_equal(dataset[0].final_state[name], steps[-1])


def test_convert_says_what_it_cannot_encode(tmp_path):
    np.savez(tmp_path / "a.npz", states=np.ones((4, 40, 40), "f4"), actions=[0, 1, 0, 1], dones=[0, 0, 0, 1])
    np.savez(tmp_path / "b.npz", states=np.ones((4, 3)), actions=[0, 1, 0, 1], dones=[0, 0, 0, 1])
    for name, note in ("a", "left 'states' as it is, as it is float32"), ("b", "found no camera"):
        assert note in cli("convert", tmp_path / f"{name}.npz", "--dry-run", "--video", "jpeg").stderr


def test_encoded_frames_are_encoded_again_only_for_another_codec_or_a_quality(tmp_path):
    stills = Frames.from_images(still(frame, quality=95) for frame in scene(9))
    sizes = []
    for name, video in enumerate([None, "jpeg", Video("jpeg", 30), "h264"]):
        dataset = write(tmp_path / str(name), [{"states": stills, "actions": [0] * 9}], video=video)
        sizes.append(dataset.read(0, lazy=True)["states"].encoded_bytes)
    assert stills.encoded_bytes == sizes[0] == sizes[1] > max(sizes[2:])


def test_wrong_settings_are_refused_before_anything_is_lost(tmp_path):
    save_log(log := tmp_path / "log.npz")
    assert "--quality needs --video" in cli("convert", log, "--dry-run", "--quality", 5, status=2).stderr
    said = cli("convert", log, "-o", tmp_path / "d", "--video", "jpeg", "--lossless", "stats", status=1)
    assert "no field 'stats' to keep lossless" in said.stderr
    with pytest.raises(RlkitError, match="Choose from: av1, h264, jpeg"):
        write(tmp_path / "d", [], video="gif")
    with pytest.raises(FormatError, match="no field 'mask'"):
        write(
            tmp_path / "d", [{"states": scene(2), "actions": [0, 1]}], video=Video("jpeg", lossless=["mask"])
        )


@pytest.mark.parametrize("codec", CODECS)
def test_the_same_pictures_always_give_the_same_bytes(codec):
    pixels = scene(31, 96)
    encodings = {tuple(group.packets for group in Video(codec).encode(pixels).groups()) for _ in range(8)}
    assert len(encodings) == 1
