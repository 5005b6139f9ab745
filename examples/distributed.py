"""Data-parallel behavior cloning. The loader reads its rank from torch.distributed.

torchrun --nproc-per-node 2 examples/distributed.py teacher.rlkit
"""

import argparse
import os

import torch
import torch.distributed as distributed
from behavior_cloning import network_for
from torch import nn

from rlkit_data import load_dataset


def main(path: str, epochs: int) -> None:
    on_gpu = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu"
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    dataset = load_dataset(path)
    network = nn.parallel.DistributedDataParallel(network_for(dataset).to(device))
    optimizer = torch.optim.Adam(network.parameters(), lr=2e-3)
    # Each rank gets its own share of the steps, in as many batches as the others.
    loader = dataset.transitions(128, keep="all", fields=["states", "teacher_actions"], device=device)
    for epoch in range(1, epochs + 1):
        totals = torch.zeros(2, device=device)  # summed loss, steps
        for batch in loader:
            logits, labels = network(batch["states"].float()), batch["teacher_actions"].long()
            loss = nn.functional.cross_entropy(logits, labels, ignore_index=-1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            totals[0] += loss.detach() * len(labels)
            totals[1] += len(labels)
        distributed.all_reduce(totals)
        if distributed.get_rank() == 0:
            loss_sum, steps = totals.tolist()
            ranks = distributed.get_world_size()
            print(f"epoch {epoch}: loss {loss_sum / steps:.3f} over {steps:,.0f} steps on {ranks} ranks")
    distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="train for one epoch")
    arguments = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with torchrun, as in: " + __doc__.splitlines()[-1])
    main(arguments.dataset, 1 if arguments.quick else arguments.epochs)
