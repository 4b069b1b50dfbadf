"""Times reductions in a tap, beside a copy of their input and beside NumPy and boost-histogram.

See docs/performance.md. Usage: reductions.py BUILD-FOLDER [THREADS]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import boost_histogram as bh  # type: ignore[import-not-found, unused-ignore]
import numpy as np

INPUT_BYTES = 200_000_000
WARM_STEPS, STEPS = 6, 18


@dataclass
class Case:
    keys: str
    make: Callable[[Any], dict[str, Any]]
    result: str
    rival: Callable[..., Any]  # It is given the fields.
    boost: Callable[..., Any] | None = None


def particles(random: Any) -> dict[str, Any]:
    return dict(zip("xyw", random.random((3, INPUT_BYTES // 24))))


def keyed(random: Any) -> dict[str, Any]:
    count = INPUT_BYTES // 16
    return {"key": random.integers(1000, size=count), "v": random.random(count)}


def identified(chosen: int) -> Callable[[Any], dict[str, Any]]:
    def make(random: Any) -> dict[str, Any]:
        ids = random.permutation(INPUT_BYTES // 56)
        x = np.where(ids[:, None] < chosen, 0.5, [2.0] * 3)
        return {"id": ids, "x": x, "v": random.random((len(ids), 3))}

    return make


def tracked(id: Any, x: Any, v: Any) -> Any:
    is_tracked = np.isin(id, np.arange(np.count_nonzero(x[:, 0] < 1)))
    return [field[is_tracked] for field in (id, x, v)][0]


def grid(random: Any) -> dict[str, Any]:
    return {"T": random.random([292] * 3)}


def histogram(bins: int) -> Case:
    axes = ", ".join(f"{{ field = '{name}', bins = {bins}, lo = 0, hi = 1 }}" for name in "xy")

    def fill(x: Any, y: Any, w: Any) -> Any:
        return bh.Histogram(*[bh.axis.Regular(bins, 0, 1)] * 2).fill(x, y, weight=w).values()

    return Case(
        f"binning = {{ by = [{axes}], weight = 'w' }}",
        particles,
        "count",
        lambda x, y, w: np.histogram2d(x, y, bins, [[0, 1]] * 2, weights=w)[0],
        fill,
    )


def variances(key: Any, v: Any) -> Any:
    count, total, squares = (np.bincount(key, weights) for weights in (None, v, v * v))
    return squares / count - (total / count) ** 2


TRACK = "operators = ['std:box']\ntrack = { id = 'id', steps = 1 }"
CASES = {
    "weighted bins, 128 x 128": histogram(128),
    "weighted bins, 512 x 512": histogram(512),
    "mean and variance by 1,000 keys": Case(
        "binning = { by = 'key', mean = 'v', variance = 'v' }", keyed, "v_variance", variances
    ),
    "tracking 1,000 ids": Case(TRACK, identified(1000), "id", tracked),
    "tracking a million": Case(TRACK, identified(10**6), "id", tracked),
    "coarsening by 4": Case(
        "coarsen = [4, 4, 4]", grid, "T", lambda T: T.reshape([73, 4] * 3).mean((1, 3, 5))
    ),
    "mean over time": Case(f"window.steps = {WARM_STEPS}", grid, "T_mean", lambda T: (T + T) / 2),
}


def seconds_for(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - start


def time_case(title: str) -> None:
    import dataservices as ds  # type: ignore[import-not-found, unused-ignore]

    case = CASES[title]
    fields = case.make(np.random.default_rng(0))
    source, target = np.ones((2, INPUT_BYTES), "u1")
    ours, copies = [], []
    with ds.Tap() as tap:
        stream = tap.open("data")
        for step in range(1, STEPS + 1):
            ours.append(seconds_for(stream.write, step, fields))
            # A flush would store the window so far.
            if "window" not in case.keys or step % WARM_STEPS == 0:
                stream.flush()
            copies.append(seconds_for(np.copyto, target, source))
        stream.flush()
    found = ds.Reader(None, "result")[STEPS][case.result]
    blocked, copy = median(ours[WARM_STEPS:]), median(copies[WARM_STEPS:])
    cells = [title, f"{1000 * blocked:.1f}", f"{blocked / copy:.2f}"]
    for rival in case.rival, case.boost:
        if rival and not np.allclose(found, rival(**fields), 1e-9):
            sys.exit(f"{title}: wrong values")
        seconds = min(seconds_for(rival, **fields) for _ in range(2)) if rival else None
        cells.append(f"{seconds / blocked:.1f}" if seconds else "")
    if "window" in case.keys:
        cells[0] += f" (its last output takes {1000 * ours[-1]:.0f} ms)"
    print(f"| {' | '.join(cells)} |")


def main(build: Path, threads: int = 1) -> None:
    rivals = f"NumPy {np.__version__} | as boost-histogram {bh.__version__}"
    print(f"| case | ms | ratio to a copy | times as fast as {rivals} |")
    print("| --- " * 5 + "|")
    for title, case in CASES.items():
        with tempfile.TemporaryDirectory(dir=build) as folder:
            Path(folder, "ds.toml").write_text(
                f"sync = false\ntap.threads = {threads}\n"
                f"[service.result]\ninput = 'data'\nplace = 'tap'\n{case.keys}\n"
            )
            done = subprocess.run(
                [build / "bin/ds", "run", "--", sys.executable, "-B", __file__, "--time", title],
                cwd=folder,
                env=os.environ | {"PYTHONPATH": str(build / "python")},
                capture_output=True,
                text=True,
            )
        if done.returncode != 0:
            sys.exit(done.stdout + done.stderr)
        print(done.stdout.splitlines()[0], flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--time":
        time_case(sys.argv[2])
    else:
        main(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:]))
