"""Times groups, attributes and grids of other shapes beside their plain equals.

See docs/performance.md. Usage: pairs.py BUILD-FOLDER
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

SIDE = 160
WARM_STEPS, TIMED_STEPS = 6, 15
# Each keeps about a tenth, and stores the field T.
OPERATORS = {
    "one": "input { double T; } record { if (input.T > 0.9) emit(); }",
    "two": "input { double T; double w; } record { if (input.T * input.w > 0.6) emit(); }",
    "vector": """input { double T; double u[3]; }
                 record { if (input.T * (input.u[0] + input.u[1] + input.u[2]) > 1.5) emit(); }""",
}


@dataclass
class Stream:
    operator: str
    fields: dict[str, Any]
    kept: dict[str, Any]  # By group.
    attrs: dict[str, Any] = field(default_factory=dict)


def make_cases() -> dict[str, tuple[list[Stream], list[Stream]]]:
    """For each: the streams that use a feature, and those that do the same without it."""
    random = np.random.default_rng(0)
    a, b = random.random((2, SIDE**3))
    cube, u = a.reshape([SIDE] * 3), random.random((3, SIDE, SIDE, SIDE))
    packed, mask = (a * 30000).astype("i2"), random.random((SIDE, SIDE))
    faces = random.random((SIDE, SIDE, SIDE + 1))
    packing = {"T/scale_factor": 1 / 30000, "T/_FillValue": 29999}
    unpacked = np.where(packed == 29999, np.nan, packed * (1 / 30000))
    small = a[:100_000]

    def one(values: Any, attrs: dict[str, Any] | None = None) -> Stream:
        return Stream("one", {"T": values}, {"": values[values > 0.9]}, attrs or {})

    def two(given: Any, meant: Any, attrs: dict[str, Any] | None = None) -> Stream:
        return Stream("two", {"T": cube, "w": given}, {"": cube[cube * meant > 0.6]}, attrs or {})

    def vector(fields: dict[str, Any]) -> list[Stream]:
        kept = cube[cube * (u[0] + u[1] + u[2]) > 1.5]
        return [Stream("vector", {"T": cube} | fields, {"": kept})]

    whole_mask = np.ascontiguousarray(np.broadcast_to(mask, cube.shape))
    centred = np.ascontiguousarray(faces[..., :-1])
    apart = {f"u/{axis}": part for axis, part in zip("xyz", u)}
    return {
        "two groups, to two streams": (
            [Stream("one", {"a/T": a, "b/T": b}, {"a": a[a > 0.9], "b": b[b > 0.9]})],
            [one(a), one(b)],
        ),
        "5,000 attributes put once, to none": (
            [one(small, {f"T/note{n}": n for n in range(5000)})],
            [one(small)],
        ),
        "a fill value, to none": ([one(a, {"T/_FillValue": -1e30})], [one(a)]),
        "packed int16 with a fill value, to doubles": (
            [Stream("one", {"T": packed}, {"": packed[unpacked > 0.9]}, packing)],
            [one(a)],
        ),
        "a 2-D mask, to a 3-D one": (
            [two(mask, mask, {"T/dimensions": "z y x", "w/dimensions": "y x"})],
            [two(whole_mask, mask)],
        ),
        "a staggered grid, to a centred one": ([two(faces, centred)], [two(centred, centred)]),
        "components first, to three grids": (vector({"u": u}), vector(apart)),
        "components last, to three grids": (
            vector({"u": np.ascontiguousarray(np.moveaxis(u, 0, -1))}),
            vector(apart),
        ),
    }


def named(sides: tuple[list[Stream], list[Stream]]) -> list[tuple[int, str, Stream]]:
    return [
        (side, f"s{side}{n}", stream)
        for side, streams in enumerate(sides)
        for n, stream in enumerate(streams)
    ]


def time_case(title: str) -> None:
    import dataservices as ds  # type: ignore[import-not-found, unused-ignore]

    streams = named(make_cases()[title])
    seconds = np.zeros((2, WARM_STEPS + TIMED_STEPS))
    with ds.Tap() as tap:
        for step in range(seconds.shape[1]):
            for side, name, stream in streams[:: 1 if step % 2 else -1]:
                writer, start = tap.open(name), time.perf_counter()
                writer.write(step, stream.fields, None if step else stream.attrs)
                seconds[side, step] += time.perf_counter() - start
                writer.flush()
    for _, name, stream in streams:
        for group, expected in stream.kept.items():
            stored = ds.Reader(None, f"{name}_{group}")[step][f"{group}/T" if group else "T"]
            if not np.array_equal(stored, expected):
                sys.exit(f"{title}: wrong values")
    print("result", json.dumps([1000 * median(row[WARM_STEPS:]) for row in seconds]))


def main(build: Path) -> None:
    print("| case | ms | ms without | ratio |\n| --- | --- | --- | --- |")
    for title, sides in make_cases().items():
        with tempfile.TemporaryDirectory(dir=build) as folder:
            config = "sync = false\n"
            for _, name, stream in named(sides):
                Path(folder, f"{stream.operator}.ds").write_text(OPERATORS[stream.operator])
                for group in stream.kept:
                    config += f"[service.{name}_{group}]\ninput = '{name}'\nplace = 'tap'\n"
                    config += f"operators = ['{stream.operator}.ds']\nkeep = ['T']\n"
                    config += f"group = '{group}'\n" if group else ""
            Path(folder, "ds.toml").write_text(config)
            done = subprocess.run(
                [build / "bin/ds", "run", "--", sys.executable, "-B", __file__, "--time", title],
                cwd=folder,
                env=os.environ | {"PYTHONPATH": str(build / "python")},
                capture_output=True,
                text=True,
            )
        if done.returncode != 0:
            sys.exit(done.stdout + done.stderr)
        used, plain = json.loads(done.stdout.split("result ")[1].splitlines()[0])
        print(f"| {title} | {used:.2f} | {plain:.2f} | {used / plain:.2f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--time":
        time_case(sys.argv[2])
    else:
        main(Path(sys.argv[1]).resolve())
