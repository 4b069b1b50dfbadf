"""Times a checkpoint of 80 fields beside parallel HDF5. See docs/performance.md."""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

import h5py  # type: ignore[import-not-found, import-untyped, unused-ignore]

WARM_UP_STEPS = 2
DIRECT_FILES = ("collective.h5", "independent.h5")


def check_equal(step_file: Path, direct_file: Path) -> None:
    with h5py.File(step_file) as ours, h5py.File(direct_file) as direct:
        if len(direct) < 80 or set(ours) - {"ds"} != set(direct):
            raise SystemExit(f"{step_file} and {direct_file} do not have the same 80 fields")
        for name in direct:
            a, b = ours[name][...], direct[name][...]
            if (a.dtype, a.shape, a.tobytes()) != (b.dtype, b.shape, b.tobytes()):
                raise SystemExit(f"{name} differs between {step_file} and {direct_file}")


def measure(build: Path, ranks: int, size_bytes: float, steps: int) -> list[float]:
    """The median seconds blocked by the tap, by collective HDF5 and by independent HDF5."""
    total = WARM_UP_STEPS + steps
    with tempfile.TemporaryDirectory(dir=build) as name:
        folder = Path(name)
        # Parallel HDF5 does not sync either.
        (folder / "ds.toml").write_text("sync = false\n")
        application = [str(build / "bin/bench-checkpoint"), str(size_bytes), str(total)]
        printed = subprocess.check_output(
            [build / "bin/ds", "run", "--", "mpiexec", "-n", str(ranks), *application],
            cwd=folder,
            text=True,
        )
        for direct in DIRECT_FILES:
            check_equal(folder / f"out/checkpoint/step-{total - 1:08}.h5", folder / direct)
    rows = [line.split()[1:] for line in printed.splitlines() if line.startswith("blocked ")]
    return [statistics.median(map(float, column)) for column in zip(*rows[WARM_UP_STEPS:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--megabytes", type=float, nargs="+", default=[0.93, 200], help="a rank")
    parser.add_argument("--steps", type=int, help="default: 41, or 5 from 10 MB")
    options = parser.parse_args()
    print("| ranks | MB a rank | tap, ms | collective HDF5, ms | independent HDF5, ms | ratio |")
    print("| --- | --- | --- | --- | --- | --- |")
    for megabytes in options.megabytes:
        steps = options.steps or (41 if megabytes < 10 else 5)
        tap, *direct = measure(options.build.resolve(), options.ranks, megabytes * 1e6, steps)
        times = " | ".join(f"{seconds * 1e3:.2f}" for seconds in (tap, *direct))
        print(
            f"| {options.ranks} | {megabytes:g} | {times} | {tap / min(direct):.3f} |", flush=True
        )
    print("Each last step equals both files that parallel HDF5 wrote.")


if __name__ == "__main__":
    main()
