"""Collective operators beside NumPy, and an indexed query beside a scan.

All go from file to file on one core, through the page cache. Every result is checked.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]

Fields = dict[str, Any]
Timed = Callable[[], tuple[float, Fields]]
STEP = "step-00000000.h5"
AMPLE = 1 << 34


def load(path: Path) -> Fields:
    with h5py.File(path) as file:
        return {name: file[name][...] for name in file if name != "ds"}


def save(path: Path, fields: Fields) -> None:
    with h5py.File(path, "w") as file:
        file.update(fields)


def first_hundred(values: Any) -> Any:
    least = np.argpartition(values, 100)[:100]
    return least[np.argsort(values[least])]


class Bench:
    def __init__(self, build: Path, folder: Path) -> None:
        self.bin, self.folder = build / "bin", folder
        self.input, self.out = folder / "input.h5", folder / "out"

    def by_numpy(self, key: str, choose: Callable[[Any], Any]) -> tuple[float, Fields]:
        (self.folder / "numpy.h5").unlink(missing_ok=True)
        start = time.perf_counter()
        fields = load(self.input)
        order = choose(fields[key])
        result = {name: array.take(order, axis=0) for name, array in fields.items()}
        save(self.folder / "numpy.h5", result)
        return time.perf_counter() - start, result

    def by_operator(self, name: str, key: str, memory: int = AMPLE) -> tuple[float, Fields]:
        shutil.rmtree(self.out, ignore_errors=True)
        words = [self.bin / "bench-collective", name, self.input, self.out, key, memory]
        return float(subprocess.check_output(list(map(str, words)))), load(self.out / name / STEP)

    def by_query(self, condition: str) -> tuple[float, Fields]:
        found = self.folder / "found"
        shutil.rmtree(found, ignore_errors=True)
        words = [self.bin / "ds", "query", self.out, condition, "--records", "-o", found]
        start = time.perf_counter()
        subprocess.run(list(map(str, words)), check=True, capture_output=True)
        return time.perf_counter() - start, load(found / "index" / STEP)


def compare(title: str, ours: Timed, rival: str, theirs: Timed, rounds: int) -> None:
    pairs = []
    for _ in range(rounds):
        (own, result), (other, expected) = ours(), theirs()
        assert result.keys() == expected.keys(), title
        assert all(np.array_equal(result[name], expected[name]) for name in result), title
        pairs.append((own, other))
    own, other = map(statistics.median, zip(*pairs))
    ratios = [b / a for a, b in pairs]
    print(
        f"{title:<28} {own:6.3f} s   {rival:<5} {other:6.3f} s   "
        f"{statistics.median(ratios):4.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--records", type=int, default=8_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    count, rounds, random = options.records, options.rounds, np.random.default_rng(0)
    fields = {
        "id": random.permutation(count),
        "speed": random.normal(size=count),
        "x": random.random((count, 3)),
    }
    print(f"{count:,} records of 40 bytes; NumPy {np.__version__}; medians of {rounds}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.build, Path(folder))
        save(bench.input, fields)
        for title, name, key, memory in [
            ("sort by an integer", "sort", "id", AMPLE),
            ("sort by a double", "sort", "speed", AMPLE),
            ("the same in 16 MiB", "sort", "speed", 16 << 20),
            ("top 100", "top", "speed", AMPLE),
        ]:
            choose: Any = first_hundred if name == "top" else np.argsort
            ours = partial(bench.by_operator, name, key, memory)
            compare(title, ours, "NumPy", partial(bench.by_numpy, key, choose), rounds)
        print(f"{'index one field':<28} {bench.by_operator('index', 'speed')[0]:6.3f} s")
        for cut in 3.5, 2.3:
            # No bitmap answers for a sum.
            scan = partial(bench.by_query, f"speed + 0 > {cut}")
            title = f"query for {(fields['speed'] > cut).mean():.2%}"
            compare(title, partial(bench.by_query, f"speed > {cut}"), "scan", scan, rounds)


main()
