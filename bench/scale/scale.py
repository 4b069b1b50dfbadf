"""One stager with many taps, many steps or large blocks. See docs/performance.md."""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import h5py  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]

RECORD_BYTES = 32
MOST_STEPS_CHECKED, MOST_RECORDS_CHECKED = 500, 10_000_000
LAPS_A_TENTH = 10


@dataclass
class Job:
    transport: str
    laps: int
    steps_a_lap: int
    ranks: int = 1
    records: int = 100
    fraction: float = 0.1
    place: str = "tap"
    sync: bool = False
    memory_bytes: int = 4 << 30

    def configuration(self) -> str:
        return f"""
            sync = {str(self.sync).lower()}
            staging = {{ transport = "{self.transport}", memory = {self.memory_bytes} }}
            # Hundreds of ranks take a while to start on a few cores.
            tap = {{ timeout = "2min", buffer = "4GiB" }}
            [service.tails]
            input = "atoms"
            operators = ["std:tails"]
            params = {{ fraction = {self.fraction} }}
            place = "{self.place}"
            lag = 1
            """


@dataclass
class Lap:
    seconds: float
    stager_bytes: int
    stager_peak_bytes: int
    taps_pages_bytes: int
    """Those of the taps' own buffers that the stager has mapped."""
    rank_bytes: int


def memory_bytes(pid: int, measure: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.findall(measure + r":\s*(\d+)", status)[0])


def held_bytes(pid: int) -> int:
    """Without files' pages: the system takes those back, which could hide a leak."""
    return memory_bytes(pid, "RssAnon") + memory_bytes(pid, "RssShmem")


def stager_of(run: int) -> int:
    children = Path(f"/proc/{run}/task/{run}/children").read_text().split()
    (stager,) = (pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "ds-stager\n")
    return int(stager)


def check_step(job: Job, path: Path, step: int) -> None:
    """Against NumPy: the records kept, the count of all, and the cut from the step before."""
    count = job.ranks * job.records
    ids = np.arange((step - 1) * count, (step + 1) * count)
    v = (ids[:, None] * np.array([7919, 8023, 8127]) % 1009) / 1009
    speeds = np.sqrt(v[:, 0] * v[:, 0] + v[:, 1] * v[:, 1] + v[:, 2] * v[:, 2])
    exact = np.quantile(speeds[:count], 1 - job.fraction, method="inverted_cdf") if step else 0
    with h5py.File(path) as file:
        cut = file["ds/operators/tails/params/cut"][()]
        kept = (speeds >= cut) & (ids >= step * count)
        if not (
            abs(cut - exact) <= 0.01 * exact
            and file.attrs["complete"] == 1
            and file["ds/operators/tails/features/speeds/count"][()] == count
            and np.array_equal(file["ds/blocks"]["rank"], np.arange(job.ranks))
            and np.array_equal(file["id"], ids[kept])
            and np.array_equal(file["v"], v[kept])
            and np.array_equal(file["speed"], speeds[kept])
        ):
            raise SystemExit(f"step {step} is wrong, of {job}")


def run(build: Path, job: Job) -> Iterator[Lap]:
    """The ranks rest after a lap until the next is asked for. The files are checked at the end."""
    said = ""
    with tempfile.TemporaryDirectory(dir=build) as name:
        folder = Path(name)
        (folder / "ds.toml").write_text(job.configuration())
        sizes = map(str, (job.ranks, job.records, job.laps, job.steps_a_lap))
        with subprocess.Popen(
            [build / "bin/ds", "run", "--", build / "bin/bench-scale", *sizes],
            cwd=folder,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdin and process.stdout
            for line in process.stdout:
                if not line.startswith("lap "):
                    said += line
                    continue
                _, seconds, rank = line.split()
                stager = stager_of(process.pid)
                peak = memory_bytes(stager, "VmHWM")
                shared = memory_bytes(stager, "RssShmem")
                yield Lap(float(seconds), held_bytes(stager), peak, shared, held_bytes(int(rank)))
                print(file=process.stdin, flush=True)
        files = sorted(folder.glob("out/tails/*.h5"))
        if process.returncode or "warning" in said or len(files) != job.laps * job.steps_a_lap:
            raise SystemExit(f"the job did not go as it should:\n{said}")
        checked = min(MOST_STEPS_CHECKED, -(-MOST_RECORDS_CHECKED // (job.ranks * job.records)))
        for step in range(len(files) - 1, -1, -len(files) // checked):
            check_step(job, files[step], step)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:.1f}"


def many_taps(build: Path, transports: list[str], wanted: int | None, steps: int) -> None:
    print_head(
        "transport",
        "taps",
        "stager with 1 tap, MB",
        "with all",
        "a tap, kB",
        "and mapped, kB",
        "a step, ms",
    )
    for transport in transports:
        # Each process takes a fifth of a second to load libfabric.
        taps = wanted or (4096 if transport == "shm" else 512)
        job = Job(transport, laps=2, steps_a_lap=steps)
        *_, alone = run(build, job)
        *_, many = run(build, replace(job, ranks=taps))
        mapped = many.taps_pages_bytes / taps
        each = (many.stager_peak_bytes - alone.stager_peak_bytes) / (taps - 1) - mapped
        print_row(
            transport,
            taps,
            megabytes(alone.stager_peak_bytes),
            megabytes(many.stager_peak_bytes),
            f"{each / 1e3:.0f}",
            f"{mapped / 1e3:.0f}",
            f"{many.seconds / steps * 1e3:.0f}",
        )


def many_steps(build: Path, transport: str, steps: int) -> None:
    job = Job(transport, 10 * LAPS_A_TENTH, -(-steps // (10 * LAPS_A_TENTH)))
    long_run, young_run = run(build, job), run(build, replace(job, laps=LAPS_A_TENTH))
    laps = list(islice(long_run, 9 * LAPS_A_TENTH))
    # The machine's speed drifts, so the last tenth also takes turns with a new job's first.
    young_seconds = 0.0
    for young, old in zip(young_run, long_run, strict=True):
        young_seconds += young.seconds
        laps.append(old)

    print_head(f"tenth of {job.laps * job.steps_a_lap} steps", "seconds", "stager, kB", "rank, kB")
    tenths = [laps[first : first + LAPS_A_TENTH] for first in range(0, len(laps), LAPS_A_TENTH)]
    seconds = [sum(lap.seconds for lap in tenth) for tenth in tenths]
    for number, (*_, end) in enumerate(tenths):
        sizes = end.stager_bytes // 1000, end.rank_bytes // 1000
        print_row(number + 1, f"{seconds[number]:.2f}", *sizes)
    print(
        f"\nThe last tenth took {seconds[-1] / seconds[0]:.2f} of the first's time, and "
        f"{seconds[-1] / young_seconds:.2f} of a new job's first, run in turn with it."
    )


def large_blocks(build: Path, transport: str, steps: int) -> None:
    job = Job(transport, 4, steps, records=4_000_000, fraction=0.5, place="stager", sync=True)
    blocks = [1, 4, 0.125]
    limits = [int(count * job.records * RECORD_BYTES) for count in blocks]
    # The jobs take turns, and each has a lap to warm up.
    runs = [run(build, replace(job, memory_bytes=limit)) for limit in limits]
    _, *rounds = zip(*runs, strict=True)
    print_head("`memory`, MB", "a step, ms", "ratio", "stager's peak, MB")
    medians = [float(np.median([lap.seconds for lap in laps])) for laps in zip(*rounds)]
    for limit, seconds, last in zip(limits, medians, rounds[-1]):
        times = f"{seconds / steps * 1e3:.0f}", f"{seconds / medians[0]:.2f}"
        print_row(megabytes(limit), *times, megabytes(last.stager_peak_bytes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", choices=["taps", "steps", "blocks"])
    parser.add_argument("--transport", choices=["shm", "fabric"])
    parser.add_argument("--taps", type=int)
    parser.add_argument("--steps", type=int, help="how many are timed")
    options = parser.parse_args()
    if (options.taps is not None and options.taps < 2) or (
        options.steps is not None and options.steps < 1
    ):
        parser.error("it takes at least 2 taps and 1 step")
    build = options.build.resolve()
    if options.only in (None, "taps"):
        transports = [options.transport] if options.transport else ["shm", "fabric"]
        many_taps(build, transports, options.taps, options.steps or 10)
    if options.only in (None, "steps"):
        many_steps(build, options.transport or "shm", options.steps or 100_000)
    if options.only in (None, "blocks"):
        large_blocks(build, options.transport or "fabric", options.steps or 8)


if __name__ == "__main__":
    main()
