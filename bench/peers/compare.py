"""A 10 % box to HDF5, beside ADIOS2 and parallel HDF5. See docs/performance.md.

SST listens on every interface, so scripts/bench runs this in a network namespace that has
only loopback.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py  # type: ignore[import-untyped, import-not-found, unused-ignore]
import numpy as np
from numpy.typing import NDArray

NAMES = ["px", "py", "pz", "vx", "vy", "vz", "mass"]
EDGE = 0.4642
STEPS = 14
BOX = f"""
[service.atoms]
input = "atoms"
operators = ["std:box"]
bind = {{ x = ["px", "py", "pz"] }}
params = {{ lo = [0, 0, 0], hi = [{EDGE}, {EDGE}, {EDGE}] }}
"""
# Without these ADIOS2 faults its buffers in afresh at every step.
TUNED = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "ATOM_SERVER_HOST": "127.0.0.1",
}


@dataclass
class Method:
    name: str
    command: list[str | Path]
    expected: NDArray[np.float64] | None = None
    """What each step's file holds, unless the program checks that itself."""
    config: str = ""
    reader: list[str | Path] | None = None
    tuned: bool = False


@dataclass
class Result:
    blocked_ms: float
    usable_ms: float
    extra_mb: float


def measure(method: Method, input_file: Path) -> Result:
    environment = os.environ | (TUNED if method.tuned else {})
    with tempfile.TemporaryDirectory(dir=input_file.parent) as name:
        folder = Path(name)
        (folder / "input").symlink_to(input_file)
        os.mkfifo(folder / "receipts")
        (folder / "ds.toml").write_text(method.config)
        reader = method.reader and subprocess.Popen(method.reader, cwd=folder, env=environment)
        try:
            printed = subprocess.check_output(
                method.command, cwd=folder, env=environment, text=True, timeout=300
            )
        finally:
            if reader:
                reader.terminate()
                reader.wait()
        if method.expected is not None:
            check(sorted(folder.glob("**/step-*.h5")), method.expected)
    line = next(line for line in printed.splitlines() if line.startswith("result "))
    return Result(*map(float, line.split()[1:]))


def check(files: list[Path], expected: NDArray[np.float64]) -> None:
    if len(files) != STEPS:
        sys.exit(f"there are {len(files)} step files, not {STEPS}")
    for path in files:
        with h5py.File(path) as file:
            for name, column in zip(NAMES, expected, strict=True):
                if not np.array_equal(file[name][...], column):
                    sys.exit(f"{name} is wrong in {path}")


def list_methods(programs: Path, columns: NDArray[np.float64]) -> list[Method]:
    own, adios2 = programs / "bench-peers", programs / "bench-peers-adios2"
    run: list[str | Path] = [programs / "ds", "run", "--", own]
    kept = columns[:, (columns[:3] < EDGE).all(axis=0)]
    plugin: list[str | Path] = [
        *run[:-1],
        "env",
        f"ADIOS2_PLUGIN_PATH={programs.parent}/lib",
        adios2,
    ]
    # An ADIOS2 writer ends with an empty step.
    through_adios2 = f"sync = false{BOX}steps = '0-{STEPS - 1}'"
    return [
        Method("memcpy", [own, "memcpy"]),
        Method("parallel HDF5, everything", [own, "hdf5"], columns),
        Method("ADIOS2 BP5, everything", [adios2, "bp5"], tuned=True),
        Method(
            "ADIOS2 SST", [adios2, "sst-writer"], kept, "", [adios2, "sst-reader", str(EDGE)], True
        ),
        Method("Data Services", [*run, "ds"], kept, "sync = false" + BOX),
        Method("with sync = true", [*run, "ds"], kept, BOX),
        Method(
            "with ds_alloc, filtered in the stager",
            [*run, "ds-alloc"],
            kept,
            "sync = false" + BOX + "place = 'stager'",
        ),
        Method("our ADIOS2 engine", [*plugin, "plugin"], kept, through_adios2),
        Method("with ReadInPlace", [*plugin, "plugin-in-place"], kept, through_adios2),
    ]


def compare_live_readers(programs: Path, input_file: Path) -> None:
    """Each reader checks every step itself."""
    own, adios2 = programs / "bench-peers", programs / "bench-peers-adios2"
    run: list[str | Path] = [programs / "ds", "run", "--", own, "ds-live"]
    print(
        "\n| until a reader has, ms | SST | shared memory | libfabric |\n| --- | --- | --- | --- |"
    )
    for name, edge, service in (
        ("everything", "1", "[service.atoms]\ninput = 'atoms'\n"),
        ("the box", str(EDGE), BOX),
    ):
        config = f"{service}store = 'memory'\nreaders = 1"
        methods = [
            Method("", [adios2, "sst-live"], None, "", [adios2, "sst-live-reader", edge], True)
        ]
        methods += [
            Method(
                "", run, None, f"staging.transport = '{way}'\n{config}", [own, "ds-reader", edge]
            )
            for way in ("shm", "fabric")
        ]
        sst, *ours = (measure(method, input_file).usable_ms for method in methods)
        cells = " | ".join(f"{each:.1f} ({each / sst:.2f})" for each in ours)
        print(f"| {name} | {sst:.1f} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--only-live", action="store_true")
    options = parser.parse_args()
    if Path("/proc/net/route").read_text().count("\n") > 1:
        sys.exit("run this through scripts/bench, which takes the network away from SST")
    build = options.build.resolve()
    count = options.megabytes * 10**6 // (8 * len(NAMES))
    columns = np.random.default_rng().random((len(NAMES), count))
    results = {}
    with tempfile.TemporaryDirectory(dir=build) as folder:
        columns.tofile(Path(folder, "input"))
        compare_live_readers(build / "bin", Path(folder, "input"))
        if options.only_live:
            return
        print("\n| method | blocked, ms | time to data, ms | extra memory, MB |")
        print("| --- | --- | --- | --- |")
        for method in list_methods(build / "bin", columns):
            result = results[method.name] = measure(method, Path(folder, "input"))
            figures = f"{result.blocked_ms:.1f} | {result.usable_ms:.0f} | {result.extra_mb:.0f}"
            print(f"| {method.name} | {figures} |", flush=True)
    ours = results["Data Services"]
    peers = [each for name, each in results.items() if name.startswith(("ADIOS2", "parallel"))]
    blocked = ours.blocked_ms / min(each.blocked_ms for each in peers)
    usable = ours.usable_ms / results["ADIOS2 SST"].usable_ms
    print(f"\n{blocked:.2f} of the best peer's blocked time; {usable:.2f} of SST's time to data")


if __name__ == "__main__":
    main()
