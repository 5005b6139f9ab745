import pickle
import threading
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from rlkit_data import RlkitError
from rlkit_data.loader import device as devices
from tests.episodes import assert_same, make_episode, write
from tests.loader.oracle import leaves

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@dataclass
class Wrapped:
    rewards: torch.Tensor
    thread: threading.Thread


def wrap(batch):
    return Wrapped(batch["rewards"] * 2, threading.current_thread())


@pytest.fixture(params=["CopyDelivery", "NarrowDelivery", pytest.param("cuda", marks=needs_cuda)])
def accelerator(request, monkeypatch):
    """A GPU, or the CPU by way of the code for an accelerator."""
    if request.param == "cuda":
        return "cuda"
    kind = getattr(devices, request.param)
    monkeypatch.setattr(devices, "delivery_to", lambda name, transform: kind(torch.device(name), transform))
    return "cpu"


def test_tensors_equal_the_arrays(dataset, mode, accelerator):
    loaders = (dataset.sequences(4, 64, device=device, **mode) for device in (accelerator, None))
    for tensors, arrays in zip(*loaders, strict=True):
        assert tensors["masks"].device.type == accelerator
        assert_same({path: tensor.cpu().numpy() for path, tensor in leaves(tensors).items()}, leaves(arrays))


def test_on_an_accelerator_the_caller_runs_the_transform(dataset, accelerator):
    loader = pickle.loads(pickle.dumps(dataset.transitions(64, device=accelerator, transform=wrap)))
    for wrapped, arrays in zip(loader, dataset.transitions(64), strict=True):
        assert wrapped.thread is threading.current_thread()
        assert_same(wrapped.rewards.cpu().numpy(), arrays["rewards"] * 2)


@needs_cuda
def test_a_transform_sees_what_the_callers_stream_wrote(dataset):
    count = torch.zeros((), device="cuda")
    for number, seen in enumerate(dataset.transitions(64, device="cuda", transform=lambda _: count.clone())):
        assert seen.item() == number
        torch.cuda._sleep(10**7)
        count.add_(1)


def test_a_device_without_float64_gets_single_precision_and_says_so(tmp_path, monkeypatch):
    def empty_as_on_mps(*shape, dtype, device):
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype")

    dataset = write(tmp_path, [make_episode(rewards=[0.5] * 5, phase=np.ones(5, complex))])
    assert next(iter(dataset.transitions(device="meta")))["rewards"].dtype == torch.float64
    monkeypatch.setattr(torch, "empty", empty_as_on_mps)
    with pytest.warns(UserWarning, match="comes as") as said:
        batch, _ = dataset.transitions(3, device="meta")
    assert [batch[key].dtype for key in ("rewards", "phase")] == [torch.float32, torch.complex64]
    assert batch["step"].dtype == torch.int64 and batch["step"].is_meta and len(said) == 2


@pytest.mark.parametrize("name", ["cuda", "mps", "xpu"])
def test_a_device_that_is_not_there_is_refused(dataset, name):
    if getattr(torch.backends if name == "mps" else torch, name).is_available():
        pytest.skip(f"needs a machine without {name}")
    with pytest.raises(RlkitError, match=f"device is '{name}', but torch finds no"):
        dataset.transitions(device=name)
