"""What checking costs a reader: the same files are read with their checksums, and without.

The two take turns, and what is read is compared with what was written. Times are the
processor's, but for reading from disk.
"""

import argparse
import ctypes
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]

SHAPE = 320, 320, 320
RECORDS = 8_000_000
F64 = 10
APPLICATION = f"""
import dataservices as ds, numpy as np
with ds.Tap() as tap:
    random = np.random.default_rng(1)
    tap.open("cells").write(0, {{"T": random.random({SHAPE})}})
    records = {{"e": random.random({RECORDS}), "x": random.random(({RECORDS}, 3))}}
    tap.open("records").write(0, records)
"""
CONFIG = """sync = false
[service.grid]
input = "cells"
[service.zstd]
input = "cells"
compression = "zstd"
[service.atoms]
input = "records"
index = "e"
"""
Timed = Callable[[Path], float]


def childrens_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Bench:
    def __init__(self, build: Path) -> None:
        self.ds = build / "bin/ds"
        self.library = ctypes.CDLL(str(build / "lib/libds-read.so"))
        self.grid = np.random.default_rng(1).random(SHAPE)

    def call(self, name: str, *arguments: Any) -> None:
        if getattr(self.library, name)(*arguments):
            sys.exit(f"{name} failed")

    def read(self, service: str, box: Any, setting: str, folder: Path) -> float:
        """From opening the step to releasing it."""
        expected = self.grid[box]
        cells = np.empty(expected.shape) if setting == "fresh" else np.ones(expected.shape)
        if setting == "disk":
            with open(next(folder.glob(f"{service}/*.h5"))) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        # A ds_box: two ints, then five arrays of 8.
        described = np.zeros(41, "i8")
        described[0] = 3
        for at, values in (1, SHAPE), (9, [each.start or 0 for each in box]), (17, cells.shape):
            described[at : at + 3] = values
        reader, step = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("ds_read_open", bytes(folder), service.encode(), 0, ctypes.byref(reader))
        clock = time.perf_counter if setting == "disk" else time.thread_time
        start = clock()
        self.call("ds_read_newest", reader, ctypes.byref(step))
        one = ctypes.c_size_t(1)
        self.call("ds_get_grid", step, b"T", F64, cells.ctypes, one, described.ctypes)
        self.call("ds_read_release", step)
        seconds = clock() - start
        self.call("ds_read_close", reader)
        if not np.array_equal(cells, expected):
            sys.exit("the cells that were read are not those that were written")
        return seconds

    def command(self, words: list[str], folder: Path) -> float:
        start = childrens_seconds()
        subprocess.run([self.ds, *words, "-o", "made"], cwd=folder, check=True, capture_output=True)
        seconds = childrens_seconds() - start
        shutil.rmtree(folder / "made")
        return seconds

    def cases(self) -> dict[str, Timed]:
        whole, read = np.s_[:, :, :], partial(partial, self.read)
        query = ["query", ".", "--records", "--service", "atoms"]
        commands = {
            "`ds apply std:histogram`": ["apply", "std:histogram", "grid", "--bind", "value=T"],
            "`ds convert --to netcdf`": ["convert", ".", "--to", "netcdf", "--service", "grid"],
            "`ds query --records`, a scan for 0.02 %": [*query, "x[0] < 0.0002"],
            "the same by an index": [*query, "e < 0.0002"],
        }
        return {
            "the whole grid, from disk": read("grid", whole, "disk"),
            "from the page cache, into new memory": read("grid", whole, "fresh"),
            "into memory that is in use": read("grid", whole, ""),
            "likewise, a third of its planes": read("grid", np.s_[101:208, :, :], ""),
            "a third of each plane's rows": read("grid", np.s_[:, 101:208, :], ""),
            "a third of each row": read("grid", np.s_[:, :, 101:208], ""),
            "the whole grid, with zstd": read("zstd", whole, ""),
        } | {name: partial(self.command, words) for name, words in commands.items()}


def produce(build: Path, folder: Path) -> Path:
    (folder / "ds.toml").write_text(CONFIG)
    subprocess.run(
        [build / "bin/ds", "run", "--", sys.executable, "-B", "-c", APPLICATION],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(build / "python")},
        check=True,
        stdout=subprocess.DEVNULL,
    )
    os.sync()
    return folder / "out"


def rename(ds: Path, folder: Path, old: str, new: str) -> None:
    """Two copies would lie differently in the page cache, which alone can cost 10 %."""
    for path in folder.glob("*/*.h5"):
        before = path.stat()
        with h5py.File(path, "r+") as file:
            file.move(old, new)
        # The index stays valid as long as the size and the time do.
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if path.stat().st_size != before.st_size:
            subprocess.run([ds, "recover", folder], check=True, stdout=subprocess.DEVNULL)


def take_turn(ds: Path, timed: Timed, folder: Path) -> tuple[float, float]:
    rename(ds, folder, "ds/checksums", "ds/unchecked")
    unchecked = timed(folder)
    rename(ds, folder, "ds/unchecked", "ds/checksums")
    return unchecked, timed(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--turns", type=int, default=11)
    options = parser.parse_args()
    build = options.build.resolve()
    with tempfile.TemporaryDirectory(dir=build) as scratch:
        folder = produce(build, Path(scratch))
        print("| | unchecked, ms | checked, ms | ratio |\n" + "| --- " * 4 + "|")
        for name, timed in Bench(build).cases().items():
            pairs = [take_turn(build / "bin/ds", timed, folder) for _ in range(options.turns)]
            medians = (f"{1000 * statistics.median(side):.0f}" for side in zip(*pairs))
            low, middle, high = statistics.quantiles(b / a for a, b in pairs)
            print(
                "|", name, "|", " | ".join(medians), f"| {middle:.2f} ({low:.2f} to {high:.2f}) |"
            )


if __name__ == "__main__":
    main()
