"""Times the compiler as an operator grows. See docs/performance.md.

Usage: compile_time.py BUILD-FOLDER
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

RECORDS = 1000
Case = tuple[str, dict[str, Any], str, Any]  # Source, fields, and a field as it must come out.


def passing_through(count: int) -> Case:
    fields = {f"f{i}": np.random.default_rng(i).random(RECORDS) for i in range(count)}
    last = f"f{count - 1}"
    source = "input { double f0; } record { if (input.f0 < 0.5) emit(); }"
    return source, fields, last, fields[last][fields["f0"] < 0.5]


def checked_indices(count: int) -> Case:
    k = np.arange(RECORDS, dtype="i4") % 7
    terms = "".join(f"output.sum += table[input.k + {i}];\n" for i in range(count))
    source = (
        f"input {{ int k; }} output {{ double sum; }} param double table[{count + 7}] = {{1, 2}};\n"
        f"record {{ {terms} emit(); }}"
    )
    return source, {"k": k}, "sum", np.select([k == 0, k == 1], [3.0, 2.0])


def seconds_for(make: Callable[[int], Case], count: int) -> float:
    import dataservices as ds  # type: ignore[import-not-found, unused-ignore]

    source, fields, name, expected = make(count)
    chain = ds.compile(source)
    times = []
    for _ in range(2):
        start = time.perf_counter()
        found = chain(fields)[name]
        times.append(time.perf_counter() - start)
    if not np.array_equal(found, expected):
        sys.exit(f"{make.__name__}: wrong values")
    # The second call has its kernel.
    return times[0] - times[1]


if __name__ == "__main__":
    sys.path.insert(0, str(Path(sys.argv[1]).resolve() / "python"))
    counts = 250, 500, 1000, 2000
    print("| seconds for | " + " | ".join(map(str, counts)) + " |\n" + "| --- " * 5 + "|")
    for case in passing_through, checked_indices:
        figures = (f"{seconds_for(case, count):.2f}" for count in counts)
        print(f"| {case.__name__.replace('_', ' ')} | " + " | ".join(figures) + " |", flush=True)
