"""Automatic placement beside every fixed one, and how long commands take. See docs/performance.md.

It needs a network namespace of its own, whose loopback it slows down.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import h5py  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]

RECORDS = 200_000
KEEP = "if (input.x[0] < 1) emit();"
OPERATORS = {
    "widen": f"""input {{ double x[3]; }} output {{ double y[9]; }} param double scale = 1;
        record {{ for (int i = 0; i < 9; ++i) output.y[i] = scale * i * input.x[1]; {KEEP} }}""",
    "pick": f"input {{ double x[3]; }} record {{ {KEEP} }}",
    "ponder": """input { double x[3]; } output { double y; }
        record { for (int i = 0; i < 40; ++i) output.y += sin(i + input.x[1]); emit(); }""",
}


@dataclass
class Scenario:
    name: str
    chain: list[str]
    shares: tuple[float, float]
    places: list[str]
    budget: float | None = None

    def configuration(self) -> str:
        overhead = f"{100 * self.budget}%" if self.budget else "none"
        text = f"sync = false\nstaging.transport = 'fabric'\ntap.overhead = '{overhead}'\n"
        for place in self.places:
            operators = [f"{name}.ds" for name in self.chain]
            text += f"[service.{stream_of(place)}]\ninput = '{stream_of(place)}'\n"
            text += f"operators = {operators}\nplace = '{place}'\n"
        return text


SCENARIOS = [
    Scenario("more is kept", ["widen"], (0.05, 1), ["tap", "stager", "auto"]),
    Scenario("less is kept", ["widen"], (1, 0.05), ["tap", "stager", "auto"]),
    Scenario(
        "a budget of 3 %",
        ["pick", "ponder"],
        (0.001, 0.1),
        ["tap", "stager", "split:pick", "auto"],
        0.03,
    ),
]


def stream_of(place: str) -> str:
    return place.split(":")[0]


def check_files(scenario: Scenario, out: Path, steps: int) -> None:
    for step in range(49, steps, 50):
        numbers = np.arange(RECORDS)
        share = scenario.shares[step >= steps // 2]
        kept = numbers[(numbers + step) * 7919 % 10007 / 10007 / share < 1]
        if "widen" in scenario.chain:
            expected = kept[:, None] * np.arange(9)
        else:
            expected = np.sin(kept[:, None] + np.arange(40)).sum(axis=1)
        for place in scenario.places:
            with h5py.File(out / stream_of(place) / f"step-{step:08}.h5") as file:
                assert np.array_equal(file["x"][:, 1], kept), (place, step)
                assert np.allclose(file["y"][...], expected, rtol=0, atol=1e-12), (place, step)


def print_halves(scenario: Scenario, lines: list[list[str]], steps: int) -> None:
    for half, share in enumerate(scenario.shares):
        own = [line for line in lines if (int(line[1]) >= steps // 2) == half]
        seconds = float(own[-1][4]) + float(own[-1][3]) - float(own[0][4])
        to_data, overhead = {}, {}
        for place in scenario.places:
            rows = [line for line in own if line[0] == stream_of(place)]
            to_data[place] = statistics.mean(float(row[3]) for row in rows)
            overhead[place] = sum(float(row[2]) for row in rows) / seconds
        fixed = [place for place in scenario.places if place != "auto"]
        allowed = [place for place in fixed if overhead[place] <= (scenario.budget or 1)]
        best = min(allowed or fixed, key=to_data.__getitem__)
        cells = [f"{p} {1e3 * to_data[p]:.1f} ({100 * overhead[p]:.1f} %)" for p in to_data]
        ratio = to_data["auto"] / to_data[best]
        print(f"| {scenario.name} | {100 * share:g} | {', '.join(cells)} | {best} | {ratio:.2f} |")


def time_commands(folder: Path) -> None:
    commands: dict[str, Callable[[int], list[str]]] = {
        "ds set": lambda n: ["set", "out", "tap", f"scale={n}"],
        "ds pause": lambda n: ["resume" if n % 2 else "pause", "out", "tap"],
        "ds push": lambda n: ["push", "out", "tap", "widen.ds", "-D", f"scale={n}"],
    }
    for name, words in commands.items():
        times = []
        for n in range(21):
            start = time.perf_counter()
            subprocess.run(["ds", *words(n)], cwd=folder, check=True, capture_output=True)
            times.append(1e3 * (time.perf_counter() - start))
        print(f"  {name}: median {statistics.median(times):.0f} ms, most {max(times):.0f} ms")


def run(scenario: Scenario, folder: Path, steps: int) -> None:
    (folder / "ds.toml").write_text(scenario.configuration())
    for name, source in OPERATORS.items():
        (folder / f"{name}.ds").write_text(source)
    command = ["ds", "run", "--", "bench-steering", str(steps), *map(str, scenario.shares)]
    command += map(stream_of, scenario.places)
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True) as job:
        assert job.stdout
        lines = [line.split() for line in takewhile("done\n".__ne__, job.stdout)]
        print_halves(scenario, lines, steps)
        if scenario is SCENARIOS[0]:
            time_commands(folder)
        job.communicate()
    assert job.returncode == 0
    check_files(scenario, folder / "out", steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--only", default="", help="the scenarios whose names have this")
    arguments = parser.parse_args()
    os.environ["PATH"] = f"{arguments.build / 'bin'}:{os.environ['PATH']}"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    limit = "tc qdisc add dev lo root tbf rate 2gbit burst 256kb latency 100ms"
    subprocess.run(limit.split(), check=True)
    print("| scenario | kept, % | time to data, ms (overhead) | best fixed | auto / best |")
    print("| --- | --- | --- | --- | --- |", flush=True)
    for scenario in SCENARIOS:
        if arguments.only in scenario.name:
            with tempfile.TemporaryDirectory(dir=arguments.build) as folder:
                run(scenario, Path(folder), arguments.steps)


if __name__ == "__main__":
    main()
