# Chains that are split between tap and stager, and services that are moved.

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import Patch, assert_fields, atoms, in_box, speed, wait_until, where, whole_step

OPERATORS = {
    "count": "input { double u[3]; } feature moments m; record { observe(m, input.u[0]); emit(); }",
    "norm": """input { double u[3]; } output { double speed; long place; } param double least = 0;
        record {
          output.speed = sqrt(input.u[0] * input.u[0] + input.u[1] * input.u[1] +
                              input.u[2] * input.u[2]);
          output.place = index;
          if (output.speed > least) emit();
        }""",
}
CHAIN = """
[service.chain]
input = "atoms"
operators = ["count.ds", "std:box", "norm.ds"]
params = { lo = [0, 0, 0], hi = [0.5, 0.5, 0.5], least = 1 }
bind = { u = "v" }
keep = ["id", "speed", "place"]
"""
PLACES = ["tap", "split:count", "split:box", "stager"]


def assert_chain(file, step):
    blocks = [in_box(atoms(rank, step)) for rank in range(2)]
    fields = {
        "id": np.concatenate([block["id"] for block in blocks]),
        "speed": np.concatenate([speed(block) for block in blocks]),
        "place": np.concatenate([np.arange(len(block["id"])) for block in blocks]),
    }
    assert_fields(file, where(fields, fields["speed"] > 1))
    moments = file["ds/operators/count/features/m"]
    assert np.isclose(moments["mean"][()], whole_step(step)["v"][:, 0].mean(), rtol=1e-9)
    assert file["ds/blocks"]["seen"].sum() == moments["count"][()] == len(whole_step(step)["id"])


def write_four(tap):
    for step in range(4):
        tap.write(step, atoms(tap.rank, step))


@pytest.mark.parametrize(
    "case",
    [(place, setting) for place in PLACES[1:3] for setting in ("transport='shm'", "stagers=2")],
)
def test_a_split_chain_gives_the_same_records(job, case):
    job.configure(f"staging.{case[1]}\n{CHAIN}place = '{case[0]}'", **OPERATORS)
    said = job.run(write_four, flags=["--verbose"])
    for step in range(4):
        assert_chain(job.step("chain", step), step)
    assert job.step("chain", 3)["ds"].attrs["placement"] == case[0].encode()
    assert "warning" not in said and "kernel versions" in said


def write_until_told(tap):
    step = 0
    while not Path("last").exists() or step <= int(Path("last").read_text()):
        tap.write(step, atoms(tap.rank, step))
        tap.flush()
        tap.meet(f"after{step}")
        step += 1


def test_a_service_is_moved_by_hand(job):
    job.configure(f"sync = false\nstaging.transport = 'fabric'{CHAIN}", **OPERATORS)
    job.start(write_until_told)
    places = [place for place in PLACES * 2 for _ in range(3)]
    (job.folder / "last").write_text(str(len(places)))
    for step, place in enumerate(places):
        job.await_ranks(f"after{step}")
        job.command("ds", "set", "out", "chain", "--place", place)
        job.release(f"after{step}")
    job.release(f"after{len(places)}")
    job.finish()
    for step, place in enumerate(places, 1):
        assert_chain(job.step("chain", step), step)
        assert job.step("chain", step)["ds"].attrs["placement"] == place.encode()


def write_past_a_stopped_stager(tap):
    tap.write(0, atoms(tap.rank, 0))
    tap.meet("linked")
    for step in range(1, 4):
        tap.write(step, atoms(tap.rank, step))
    tap.meet("written")


def test_recovery_finishes_what_a_tap_began(job):
    job.configure(f"{CHAIN}place = 'split:box'", **OPERATORS)
    job.start(write_past_a_stopped_stager)
    job.await_ranks("linked")
    job.await_step("chain", 0)
    os.kill(job.descendant("ds-stager"), signal.SIGSTOP)
    job.release("linked")
    job.await_ranks("written")
    os.kill(job.descendant("ds-stager"), signal.SIGKILL)
    job.release("written")
    assert "recovered:       3 step files" in job.finish()
    for step in range(4):
        assert_chain(job.step("chain", step), step)


@pytest.mark.parametrize(
    "case",
    [
        ('["std:box", "count.ds"]', "split:box", "the features of 'count' would be rounded"),
        ('["std:box", "count.ds"]', "split:bx", "did you mean 'box'"),
        ('["std:box"]', "taps", "did you mean 'tap'"),
    ],
)
def test_a_split_that_cannot_be_made(job, case):
    service = f"[service.s]\ninput = 'atoms'\noperators = {case[0]}\nplace = '{case[1]}'"
    job.configure(service, **OPERATORS)
    said = job.command("ds", "run", "--", "true", status=1)
    assert "ds.toml:4:9: error" in said and case[2] in said


GRID = np.arange(24.0).reshape(4, 6)


def write_grid(tap):
    tap.write(0, {"T": Patch(GRID)})


def test_a_chain_on_a_grid_is_left_whole_to_the_stager(job):
    double = "input { double T; } output { double T; } record { output.T = 2 * input.T; emit(); }"
    service = "[service.s]\ninput = 'atoms'\noperators = ['d.ds', 'd.ds']\nplace = 'split:d'"
    job.configure(service, d=double)
    job.run(write_grid, 1)
    assert_fields(job.step("s", 0), {"T": 4 * GRID})
    assert job.step("s", 0)["ds"].attrs["placement"] == b"stager"


SLOW = """input { double v[3]; } output { double sum; }
record { for (int i = 0; i < 400; ++i) output.sum += sin(i + input.v[0]); emit(); }"""


def write_until_moved(tap):
    """Waits for each step's file, so that the stager is never the slower."""
    for step in range(100_000):
        tap.write(step, atoms(0, 0, 20_000))
        wait_until(Path(f"out/s/step-{step:08}.h5").exists, "a step")
        if Path("stop").exists():
            return


def test_work_that_is_over_the_budget_leaves_the_tap(job):
    service = "[service.s]\ninput = 'atoms'\noperators = ['std:box', 'slow.ds']\n"
    service += "params = { lo = [0, 0, 0], hi = [0.5, 0.5, 0.5] }\noverhead = '1%'"
    job.configure(f"sync = false\n{service}", slow=SLOW)
    job.start(write_until_moved, 1)
    moved = r"'s': moved from tap to (stager|split:box), from output (\d+).*: overhead .* of 1 %"
    wait_until(lambda: re.search(moved, job.output()), "a move")
    place, first = re.search(moved, job.output()).groups()
    job.await_step("s", int(first))
    (job.folder / "stop").touch()
    job.finish()
    before, after = job.step("s", 0), job.step("s", int(first))
    assert (before["ds"].attrs["placement"], after["ds"].attrs["placement"]) == (
        b"tap",
        place.encode(),
    )
    assert_fields(after, {name: before[name][...] for name in ("id", "x", "v", "sum")})
