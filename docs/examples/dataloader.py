"""A PyTorch training loop whose DataLoader stalls on one slow sample.

    weft record -o loader.pftrace -- python3 dataloader.py
    weft explain loader.pftrace --span step
"""

import argparse
import contextlib
import os
import signal
import time
from typing import Any

import torch
import weft
from torch.utils.data import DataLoader, default_collate, get_worker_info

SAMPLES, BATCH_SIZE, WORKERS, SLOW_SAMPLE = 96, 4, 3, 50

data = weft.Category("data")


class Images:
    def __init__(self, fatal_sample: int | None) -> None:
        self.fatal_sample = fatal_sample

    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, index: int) -> tuple[Any, int]:
        with data.span("sample", index=index):
            if index == self.fatal_sample:
                os.kill(os.getpid(), signal.SIGKILL)  # as the kernel does when memory runs out
            with data.span("read"):
                time.sleep(1.5 if index == SLOW_SAMPLE else 0.002)
            with data.span("decode"):
                return torch.rand(3, 32, 32), index

    def __getitems__(self, indices: list[int]) -> Any:
        """The loader calls this once for each batch, in a worker."""
        with data.span("batch", first=indices[0]):
            batch = default_collate([self[index] for index in indices])
            data.flow_out(indices[0])
            return batch


def name_worker(_: int) -> None:
    weft.process_name(f"worker {get_worker_info().id}")


def collated(batch: Any) -> Any:
    return batch


def train(loader: Any) -> None:
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batches = iter(loader)
    for number in range(len(loader)):
        with weft.span("step", number=number):
            with data.span("wait for batch"):
                images, indices = next(batches)
                data.flow_in(int(indices[0]))
            with weft.span("learn"):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(images), indices % 10).backward()
                optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description="Train on a loader that stalls.")
    parser.add_argument("--profile", metavar="FILE", help="also save torch.profiler's trace")
    parser.add_argument("--kill-at", type=int, metavar="SAMPLE", help="have a worker die there")
    parser.add_argument("--start", choices=["fork", "spawn", "forkserver"], default="fork")
    options = parser.parse_args()

    weft.process_name("trainer")
    torch.set_num_threads(1)  # The workers need the other cores.
    loader = DataLoader(
        Images(options.kill_at), BATCH_SIZE, num_workers=WORKERS, collate_fn=collated,
        worker_init_fn=name_worker, multiprocessing_context=options.start,
    )
    with torch.profiler.profile() if options.profile else contextlib.nullcontext() as profile:
        train(loader)
    if profile:
        profile.export_chrome_trace(options.profile)


if __name__ == "__main__":
    main()
