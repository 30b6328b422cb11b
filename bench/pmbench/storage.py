"""The machine's part in a large index's costs: the block device, write-back and spare memory."""

from __future__ import annotations

import mmap
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .server import BenchError, Server

# The default of vm.dirty_expire_centisecs.
WRITE_BACK_SECONDS = 30

SECTOR = 512


def device_bytes(server: Server) -> tuple[int, int]:
    """What the devices under the cluster have read and written, for any process."""
    server.sync_files()
    read = written = 0
    for device in {root.stat().st_dev for root in server.roots()}:
        counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
        if not counters.exists():
            raise BenchError("$TMPDIR and --tablespace must be directly on block devices")
        fields = counters.read_text().split()
        read += int(fields[2]) * SECTOR
        written += int(fields[6]) * SECTOR
    return read, written


@contextmanager
def writing_back(server: Server, interval: float = WRITE_BACK_SECONDS) -> Iterator[None]:
    """A kernel that is set to wait longer would hide the pages that are dirtied again and again."""
    done = threading.Event()

    def write_back() -> None:
        while not done.wait(interval):
            server.sync_files()

    thread = threading.Thread(target=write_back)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def limit_cgroup(cgroup: Path, limit: int) -> None:
    for name in ("memory.max", "memory.limit_in_bytes"):
        if (cgroup / name).exists():
            (cgroup / name).write_text(str(limit))
            return
    raise BenchError(f"{cgroup} has no memory controller")


def meminfo(name: str) -> int:
    return int(re.findall(rf"{name}: +(\d+)", Path("/proc/meminfo").read_text())[0]) * 1024


@contextmanager
def leaving_available(limit: int) -> Iterator[None]:
    """Occupy the rest of the machine's memory.  As the largest, this process is killed first."""
    if meminfo("SwapTotal"):
        raise BenchError("swap would free the memory that the benchmark holds: use --cgroup")
    size = max(mmap.PAGESIZE, meminfo("MemAvailable") - limit)
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as ballast:
        ballast.madvise(mmap.MADV_DONTFORK)
        ballast[:: mmap.PAGESIZE] = b"\1" * len(range(0, size, mmap.PAGESIZE))
        yield
