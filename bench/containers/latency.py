"""A pipeline's end-to-end latency, with and without management. See docs/performance.md.

Its stages are stand-ins, which wait rather than compute. Every result is checked.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import h5py  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]
from chart import plot
from situations import (
    PERIOD_SECONDS,
    RECORDS,
    SITUATIONS,
    STAGES,
    STEPS,
    Comparison,
    Run,
    Situation,
    Step,
    Trade,
)

# Waiting for room in the tap's buffer would take about a period.
BLOCKED_SECONDS = PERIOD_SECONDS / 4
SETTLED_STEPS = STEPS // 4


def ds(folder: Path, *words: object) -> str:
    command = ["ds", *map(str, words)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def read_run(out: Path, printed: str) -> Run:
    outputs = [line.split()[1:] for line in printed.splitlines() if line.startswith("output ")]
    assert len(outputs) == STEPS, printed
    origin = float(outputs[0][0])
    run = Run([Step(float(began) - origin, float(took), 0, "") for began, took in outputs], [])
    (ledger,) = out.glob(".ds/runs/*/stages/ledger.jsonl")
    for entry in map(json.loads, ledger.read_text().splitlines()):
        seconds = entry["unix_ms"] / 1e3 - origin
        if entry["kind"] == "trade":
            run.trades.append(Trade(seconds, entry["workers"], entry["why"]))
        elif entry["kind"] == "done":
            step = run.steps[entry["step"]]
            step.latency, step.reached = seconds - step.began, entry["stage"]
    return run


def step_file(out: Path, stage: str, step: int) -> Path:
    return out / stage / f"step-{step:08}.h5"


def check_debts(out: Path, run: Run) -> None:
    for number, step in enumerate(run.steps):
        if left := STAGES[STAGES.index(step.reached) + 1 :]:
            mark = step_file(out, step.reached, number).with_suffix(".owed")
            assert json.loads(mark.read_text())["owed"] == left, mark
            assert not any(step_file(out, stage, number).exists() for stage in left), number


def check_files(out: Path) -> None:
    assert not list(out.glob("*/*.owed"))
    for step in range(STEPS):
        expected = step * RECORDS + np.arange(RECORDS)
        for digit, stage in enumerate(STAGES, 1):
            expected = 10 * expected + digit
            with h5py.File(step_file(out, stage, step)) as file:
                assert np.array_equal(file["value"], expected), (stage, step)


def measure(build: Path, situation: Situation, managed: bool) -> Run:
    with tempfile.TemporaryDirectory(dir=build) as name:
        folder, plugin = Path(name), build / "lib/libbench-stand-in.so"
        out = folder / "out"
        (folder / "ds.toml").write_text(situation.configuration(plugin, managed))
        printed = ds(folder, "run", "--", "bench-containers", STEPS, RECORDS, PERIOD_SECONDS)
        run = read_run(out, printed)
        if run.owed:
            check_debts(out, run)
            start = time.perf_counter()
            ds(folder, "recover", out)
            run.recovery_seconds = time.perf_counter() - start
        check_files(out)
    return run


def misses(comparison: Comparison) -> Iterator[str]:
    situation, managed, unmanaged = comparison.situation, comparison.managed, comparison.unmanaged
    if max(step.blocked for step in managed.steps) > BLOCKED_SECONDS:
        yield "the application was blocked"
    if any(step.latency > situation.goal for step in managed.steps[-SETTLED_STEPS:]):
        yield "latency did not return under its goal"
    if unmanaged.trades or unmanaged.steps[-1].latency <= situation.goal:
        yield "the unmanaged run was not left in trouble"

    shares = [situation.workers, *(trade.workers for trade in managed.trades)]
    if any(sum(workers.values()) > situation.pool for workers in shares):
        yield "more workers were dealt out than there are"
    first, fullest = shares[0], max(shares, key=lambda workers: workers["bonds"])
    given = {
        "helper": first["helper"] - fullest["helper"],
        "spares": sum(fullest.values()) - sum(first.values()),
    }
    if not 0 < fullest["bonds"] - first["bonds"] == given[situation.source]:
        yield f"bonds did not get its workers from the {situation.source}"
    if (offline := tuple(s for s in STAGES if not shares[-1][s])) != situation.offline:
        yield f"the stages offline were {offline}"


def row(situation: Situation, name: str, run: Run) -> str:
    latencies = [step.latency for step in run.steps]
    late = [number for number, latency in enumerate(latencies) if latency > situation.goal]
    blocked_ms = [1e3 * step.blocked for step in run.steps]
    cells = [
        situation.name,
        name,
        f"{situation.goal:.2f}",
        f"{max(latencies):.2f}",
        f"{max(latencies[-SETTLED_STEPS:]):.2f}",
        f"{len(late)}" + (f" ({late[0]} to {late[-1]})" if late else ""),
        f"{statistics.median(blocked_ms):.2f} / {max(blocked_ms):.2f}",
    ]
    return "| " + " | ".join(cells) + " |"


def report(comparisons: list[Comparison]) -> None:
    print(
        f"| situation | | goal, s | worst latency, s | in the last {SETTLED_STEPS} steps "
        "| late steps | in output calls, ms: median / most |\n" + "| --- " * 7 + "|"
    )
    for each in comparisons:
        print(row(each.situation, "managed", each.managed))
        print(row(each.situation, "unmanaged", each.unmanaged))
    for each in comparisons:
        run = each.managed
        print(f"\n{each.situation.title}:")
        for trade in run.trades:
            print(f"  {trade.time:4.1f} s: {trade.why}")
        if run.owed:
            print(f"  ds recover finished {run.owed} steps in {run.recovery_seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", choices=[situation.name for situation in SITUATIONS])
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    os.environ["PATH"] = f"{build / 'bin'}:{os.environ['PATH']}"
    print("The stages are stand-ins, which wait rather than compute.", flush=True)
    comparisons = [
        Comparison(situation, measure(build, situation, True), measure(build, situation, False))
        for situation in SITUATIONS
        if arguments.only in (None, situation.name)
    ]
    report(comparisons)
    picture = build / "bench/containers.svg"
    picture.write_text(plot(comparisons))
    print(f"\nWrote {picture}")
    if missed := [f"{c.situation.name}: {miss}" for c in comparisons for miss in misses(c)]:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
