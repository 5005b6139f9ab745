import threading

import numpy as np
import pytest
import torch

from rlkit_data.errors import DamageError
from tests.episodes import assert_same, flip_byte, make_episode, write
from tests.running import python


def test_a_transform_runs_in_the_workers_and_keeps_the_order(dataset):
    loader = dataset.transitions(
        8, num_workers=2, transform=lambda b: (b["step"], threading.current_thread())
    )
    steps, threads = zip(*loader, strict=True)
    assert_same(list(steps), [batch["step"] for batch in dataset.transitions(8)])
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_a_workers_error_reaches_the_caller_at_its_batch(dataset, mode, workers):
    def fail_on_episode_9(batch):
        if 9 in batch["episode"]:
            raise ZeroDivisionError("from the transform")
        return batch

    before, seen = threading.active_count(), []
    with pytest.raises(ZeroDivisionError, match="from the transform"):
        seen.extend(
            dataset.transitions(1, shuffle=False, num_workers=workers, transform=fail_on_episode_9, **mode)
        )
    assert seen[-1]["episode"] == 8 and threading.active_count() == before


@pytest.mark.parametrize("options", [{"num_workers": 0}, {"num_workers": 1}, {"device": "meta"}])
def test_a_transform_that_runs_out_of_something_loses_no_batch_unseen(dataset, options):
    noise = iter(range(2))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(dataset.transitions(64, fields=[], transform=lambda batch: next(noise), **options))


def test_damage_met_while_streaming_reaches_the_caller(tmp_path, monkeypatch):
    dataset = write(tmp_path, [make_episode(seed, 50) for seed in range(30)], segment_bytes=1)
    monkeypatch.setenv("RLKIT_DATA_CACHE_SIZE", "1")
    loader = dataset.transitions(8, shuffle_bytes=3000)
    for shard in tmp_path.glob("segments/*/states/c.0.0"):
        flip_byte(shard)
    with pytest.raises(DamageError):
        list(loader)


def test_leaving_a_loop_early_leaks_no_thread(dataset, mode):
    before = set(threading.enumerate())
    for _ in dataset.transitions(2, num_workers=3, replacement=True, **mode):
        assert set(threading.enumerate()) > before
        break
    assert {thread for thread in threading.enumerate() if thread.name.startswith("rlkit")} == set()


def test_a_process_exits_cleanly_in_the_middle_of_a_pass(dataset):
    loader = f"load_dataset({dataset.url!r}).transitions(2, device='cpu', num_workers=2, replacement=True)"
    assert (
        python("-c", f"from rlkit_data import load_dataset; b = iter({loader}); print(len(next(b)['step']))")
        == "2\n"
    )


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_batch_stays_valid_while_any_part_of_it_is_held(tmp_path, device):
    episode = make_episode(length=400, shape=(5000,))
    loader = write(tmp_path, [episode]).transitions(16, device=device)
    held = [(int(batch["step"][3]), batch["states"][3, 7:]) for _ in range(2) for batch in loader]
    for step, row in held:
        assert_same(np.asarray(row), episode["states"][step, 7:])


def test_changing_a_batch_changes_nothing_else(dataset):
    expected = list(dataset.transitions(8))
    for batch, untouched in zip(dataset.transitions(8, device="cpu"), expected, strict=True):
        for key in batch.keys() - {"states", "next_states"}:
            assert_same(batch[key].numpy(), untouched[key])
            batch[key].zero_()
    assert_same(list(dataset.transitions(8)), expected)


def test_changing_a_tensor_does_not_upset_autograd_on_its_neighbour(dataset):
    batches = iter(dataset.transitions(8, device="cpu"))
    weight = torch.ones(1, requires_grad=True)
    first = next(batches)["rewards"]
    loss = (weight * first).sum()
    next(batches)["rewards"].mul_(2)
    loss.backward()
    assert weight.grad.item() == pytest.approx(first.sum().item())
