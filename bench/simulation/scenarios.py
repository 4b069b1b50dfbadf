"""The pull schedulers on simulated machines. See docs/scheduling.md."""

import argparse
import json
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

STACKS = {
    "gentle": ["gentle"],
    "CD": ["drain"],
    "Con_1": ["concurrency=1"],
    "Con_4": ["concurrency=4"],
    "PA": ["phase"],
    "PA_Con_1": ["phase", "concurrency=1"],
    "PA_Con_4": ["phase", "concurrency=4"],
}


@dataclass
class Scenario:
    """Scenario.h says what the keys mean."""

    machine: dict[str, Any]
    workload: dict[str, Any]
    settings: str = ""


@dataclass
class Outcome:
    exchange_s: float
    run_s: float
    pulled_after_s: list[float]
    late_steps: int
    forecasts: int
    lead_messages: int
    """For one step, with the other stagers."""
    agreeing_s: float
    tap_messages: int
    """The first stager's, as are the next two."""
    decisions: int
    deciding_s: float


def namespaces(irregular: bool) -> Scenario:
    """The machine and the program of bench/links."""
    message_bytes = (2 << 20) // (8 * 7)
    return Scenario(
        {
            "ranks": 8,
            "ranksPerNode": 1,
            "ranksPerStager": 8,
            "nodeBytesPerSecond": 1e10,
            "coreBytesPerSecond": 1e9 / 8 * 1448 / 1514,  # Less the packets' headers.
            "latencySeconds": 1e-4,
            "shareBytes": message_bytes,
            "pullWindowBytes": 1 << 20,  # The one value that is fitted, to CD.
            "copies": 1,
            "messageSeconds": 0,
        },
        {
            "computeSeconds": [
                (20 + i * i * 7919 % 161) / 1000 if irregular else 0.1 for i in range(6 * 12)
            ],
            "partners": 7,
            "messageBytes": message_bytes,
            "iterationsPerStep": 12,
            "warmUpSteps": 2,
            "blockBytes": 9_000_000,
        },
    )


def gtc(ranks: int, ranks_per_stager: int, *, whole: bool = False) -> Scenario:
    """GTC on Jaguar, as far as section 4.4 of the thesis describes them.

    Unless it is `whole`, one stager and its ranks stand for all.
    """
    jitter = random.Random(0)
    return Scenario(
        {
            "ranks": ranks if whole else min(ranks, ranks_per_stager),
            "copies": 1 if whole else max(ranks // ranks_per_stager, 1),
            # Half of what bench/scale finds that a tap costs its stager for a step.
            "messageSeconds": 75e-6,
            "ranksPerNode": 4,
            "ranksPerStager": ranks_per_stager,
            "nodeBytesPerSecond": 1.2e9,
            # What 2,048 ranks reached there, grown as the bisection of a 3-D torus.
            "coreBytesPerSecond": 55e9 * (ranks / 2048) ** (2 / 3),
            "latencySeconds": 1e-5,
            # Each rank is taken to keep 1 MiB in flight, and a pull eight times that.
            "shareBytes": 4 << 20,
            "pullWindowBytes": 8 << 20,
        },
        {
            "computeSeconds": [16.2 * jitter.uniform(0.98, 1.02) for _ in range(3 * 10)],
            "partners": 1,
            "messageBytes": 48_000_000,  # Assumed: a tenth of the time at 2,048 ranks.
            "iterationsPerStep": 10,
            "warmUpSteps": 1,
            "blockBytes": 188_000_000,
        },
        "memory = '8GB'\npatience = '180s'",
    )


def simulate(build: Path, scenario: Scenario, schedule: list[str] | None) -> Outcome:
    """With no schedule there is no output."""
    given = {
        "machine": scenario.machine,
        "workload": scenario.workload | ({} if schedule else {"blockBytes": 0}),
        "settings": f"[staging]\nschedule = {schedule or []}\n{scenario.settings}",
    }
    printed = subprocess.check_output(
        build / "bin/bench-simulation", input=json.dumps(given), text=True
    )
    return Outcome(**json.loads(printed))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(title: str, *cells: str) -> None:
    print(f"\nSimulated: {title}\n")
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_namespaces(build: Path) -> None:
    print_heading(
        "bench/links", "schedule", "added to an all-to-all, ms", "pulled after, s", "late steps"
    )
    stacks = STACKS | {"adaptive": ["adaptive"]}
    for prefix, names in ("", list(stacks)), ("irregular: ", ["gentle", "CD", "PA", "adaptive"]):
        scenario = namespaces(irregular=bool(prefix))
        alone = simulate(build, scenario, None)
        for name in names:
            outcome = simulate(build, scenario, stacks[name])
            print_row(
                prefix + name,
                f"{1e3 * (outcome.exchange_s - alone.exchange_s):z.1f}",
                f"{mean(outcome.pulled_after_s):.2f}",
                outcome.late_steps,
            )


def print_scale(build: Path, sizes: list[int], ranks_per_stager: int) -> None:
    print_heading(
        f"GTC, {ranks_per_stager} ranks a stager: % added to the run (seconds to pull a step)",
        "ranks",
        *STACKS,
        "late steps",
        "forecasts a rank and step",
        "µs a decision",
        "messages a step: a stager's with its taps",
        "the lead's with stagers",
        "s to agree",
    )
    for ranks in sizes:
        scenario = gtc(ranks, ranks_per_stager)
        alone = simulate(build, scenario, None)
        outcomes = [simulate(build, scenario, stack) for stack in STACKS.values()]
        steps = len(scenario.workload["computeSeconds"]) / scenario.workload["iterationsPerStep"]
        print_row(
            f"{ranks:,}",
            *(
                f"{100 * (each.run_s / alone.run_s - 1):z.2f} ({mean(each.pulled_after_s):.0f})"
                for each in outcomes
            ),
            sum(each.late_steps for each in outcomes),
            f"{max(each.forecasts for each in outcomes) / scenario.machine['ranks'] / steps:.1f}",
            f"{max(1e6 * each.deciding_s / each.decisions for each in outcomes):.0f}",
            f"{outcomes[0].tap_messages / steps:.0f}",
            outcomes[0].lead_messages,
            f"{outcomes[0].agreeing_s:.2f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument(
        "--ranks", type=int, nargs="*", default=[64, 512, 2048, 16384, 114688, 2**20]
    )
    parser.add_argument("--ranks-per-stager", type=int, nargs="*", default=[512, 128])
    options = parser.parse_args()
    print_namespaces(options.build)
    for ranks_per_stager in options.ranks_per_stager:
        print_scale(options.build, options.ranks, ranks_per_stager)


if __name__ == "__main__":
    main()
