# Several stagers give what one does.

import json
import os
import resource
import signal
from contextlib import contextmanager, suppress

import h5py
import numpy as np
import pytest
from dataservices import Array
from harness import (
    BOX,
    DEADLINE_SECONDS,
    STEPS,
    TAILS,
    Patch,
    assert_fields,
    atoms,
    divide,
    in_box,
    joined,
    wait_until,
    whole_step,
    write_steps,
)
from reader import Reader

RANKS = 7
WHOLE = "\n[service.atoms]\ninput = 'atoms'\n"
STATS = "\n[service.stats]\ninput = 'grid'\noperators = ['stats.ds']\n"
OBSERVE = """input { double T; } feature moments m; feature histogram h(9, 0, 1);
record { observe(m, input.T); observe(h, input.T, 0.1); }"""


def temperature(step):
    return np.random.default_rng(step).random((19, 12, 23))


def write_everything(tap):
    grid = tap.open("grid")
    for step in STEPS[:3]:
        fields = atoms(tap.rank, step, 0 if tap.rank == 2 else None)
        fields["seeds"] = Array(np.arange(tap.rank % 3, dtype="u2"))
        tap.write(step, fields if tap.rank != 4 else {}, {"from": tap.rank, f"r{tap.rank}": 1.5})
        boxes = divide(temperature(0).shape, step, RANKS, cuts=4)[tap.rank]
        patches = [Patch(temperature(step), box, 1) for box in boxes]
        grid.write(step, {"T": patches} if patches else {})


def contents(path):
    """All that a reader finds in a step file, but for who wrote it."""
    found = {}

    def note(name, item):
        if not name.startswith(("ds/parts", "ds/checksum")):
            keys = set(item.attrs) - {"run", "checksum"}
            found[name] = {key: np.array(item.attrs[key]).tobytes() for key in keys}
            if isinstance(item, h5py.Dataset):
                found[name][""] = item.dtype, item.shape, str(item[...].tolist())
            else:
                for member in item:
                    note(f"{name}/{member}".lstrip("/"), item[member])

    with h5py.File(path) as file:
        note("/", file)
    return found


def listing(job, out):
    steps = json.loads(job.command("ds", "ls", out, "--json"))["steps"]
    return [(step["service"], step["step"], step["fields"]) for step in steps]


@pytest.mark.parametrize(
    "stagers, setting, storage",
    [
        (2, "", ""),
        pytest.param(3, "staging.transport = 'fabric'", "vtkhdf = true", marks=pytest.mark.quick),
        (4, "staging.files = 'per-stager'", "vtkhdf = true"),
        (3, "tap.buffer = '1KiB'\nstaging.writers = 1", "compression = 'deflate'"),
        (9, "staging.memory = '1KiB'", ""),
    ],
)
def test_readers_find_the_same_whatever_the_number(job, stagers, setting, storage):
    kept = f"\n[service.grid]\ninput = 'grid'\n{storage}"
    job.configure(setting + BOX + TAILS + STATS + WHOLE + storage + kept, stats=OBSERVE)
    application = job.application(write_everything, RANKS)
    job.command("ds", "run", "-o", "one", "--", *application)
    said = job.command("ds", "run", "--stagers", str(stagers), "--", *application)
    assert said.count("warning") == said.count("for the attribute 'from'") == 1, said
    assert "recovered" not in said, said
    # The parts of a step are found relative to it.
    job.out = job.out.rename(job.folder / "moved")

    for step in STEPS[:3]:
        records = joined([atoms(rank, step) for rank in (0, 1, 3, 5, 6)])
        seeds = np.array([0, 0, 1, 0, 1], "u2")
        assert_fields(job.step("atoms", step), records | {"seeds": seeds})
        assert np.array_equal(job.step("box", step)["x"], in_box(records)["x"])
        assert np.array_equal(job.step("grid", step)["T"], temperature(step))
        mean = job.step("stats", step)["ds/operators/stats/features/m/mean"][()]
        assert np.isclose(mean, temperature(step).mean(), rtol=1e-13)
    in_parts = "per-stager" in setting or "compression" in storage
    assert job.step("atoms", 0)["x"].is_virtual == in_parts
    files = sorted((job.folder / "one").glob("*/*.h5"))
    assert len(files) == 15
    for path in files:
        ours, theirs = contents(job.out / path.parent.name / path.name), contents(path)
        assert [key for key in ours | theirs if ours.get(key) != theirs.get(key)] == [], path
    assert listing(job, "moved") == listing(job, "one")
    assert "0 problems" in job.command("ds", "verify", "moved")
    job.command("ds", "apply", "std:every_nth", "moved/grid", "-o", "moved", "-D", "n=1")
    assert np.array_equal(job.step("every_nth", 5)["T"].size, temperature(5).size)
    assert not job.logs()


def test_old_steps_are_retired_with_their_parts(job):
    job.configure("staging = { stagers = 2, files = 'per-stager' }" + WHOLE + "keep_last = 1")
    job.run(write_steps)
    assert sorted(path.name for path in job.out.glob("atoms/*")) == [
        "step-00000100.h5",
        "step-00000100.parts",
    ]
    assert_fields(job.step("atoms", 100), whole_step(100))
    next(job.out.glob("atoms/*.parts/*")).unlink()
    assert "step-00000100" in job.command("ds", "verify", "out", status=1)


@contextmanager
def few_descriptors(spare):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + spare, before[1])
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_more_parts_than_a_reader_may_have_open(job):
    job.configure(f"staging = {{ stagers = {RANKS}, files = 'per-stager' }}")
    job.run(write_steps, RANKS)
    expected = whole_step(STEPS[0], RANKS)["x"]
    step = Reader(job.out).step(STEPS[0])
    with few_descriptors(4):
        assert np.array_equal(step.get("x", np.empty_like(expected)), expected)
    job.command("sh", "-c", "ulimit -n 10 && exec ds verify out")


def write_with_holes(tap):
    tap.write(0, {"T": Patch(np.ones((8, 8)), np.s_[4 * tap.rank : 4 * tap.rank + 3])})


@pytest.mark.parametrize("files", ["auto", "shared"])
def test_cells_that_no_rank_has(job, files):
    job.configure(f"staging = {{ stagers = 2, files = '{files}' }}")
    job.run(write_with_holes)
    expected = np.ones((8, 8))
    expected[3::4] = np.nan
    assert np.array_equal(job.step("atoms", 0)["T"], expected, equal_nan=True)
    job.command("ds", "verify", "out")


def write_overlapping(tap):
    tap.write(
        0, {"T": Patch(np.zeros((9, 4)), np.s_[[0, 2, 3, 7][tap.rank] : [2, 4, 7, 9][tap.rank]])}
    )


def write_unlike_steps(tap):
    tap.write(tap.rank // 2, atoms(tap.rank, 0))
    tap.flush()


@pytest.mark.parametrize(
    "case",
    [
        (write_overlapping, "rank 1's patch [2:4, 0:4] overlaps rank 2's patch [3:7, 0:4]"),
        (write_unlike_steps, "every rank must begin and end every step"),
    ],
)
def test_ranks_of_two_stagers_that_do_not_fit_together(job, case):
    job.configure("staging.stagers = 2")
    assert case[1] in job.run(case[0], 4, status=1)
    assert job.logs() and not list(job.out.glob("atoms/.*"))


def pause_apart(tap):
    for step in range(8):
        if step == 2 + 2 * tap.rank:
            tap.meet("paused")
        tap.write(step, atoms(tap.rank, step))


def test_a_push_holds_from_one_step_on_all_stagers(job):
    job.configure("staging.stagers = 3" + BOX)
    job.start(pause_apart, 3)
    job.await_ranks("paused", 3)
    said = job.command("ds", "push", "out", "box", "std:box", "-D", "hi=[0.3,0.3,0.3]")
    assert "holds from output 6" in said, said
    job.release("paused")
    job.finish()
    for step in range(8):
        assert_fields(
            job.step("box", step), in_box(whole_step(step, 3), hi=0.3 if step >= 6 else 0.5)
        )


def flush_alone(tap):
    if tap.rank == 0:
        tap.write(0, atoms(0, 0))
        tap.flush()
    tap.meet("flushed")
    if tap.rank == 1:
        tap.write(0, atoms(1, 0))


def test_a_flush_does_not_wait_for_another_stagers_rank(job):
    job.configure("staging.stagers = 2\ntap.timeout = '1000s'")
    job.start(flush_alone)
    job.await_ranks("flushed")
    job.release("flushed")
    assert "warning" not in job.finish()
    assert_fields(job.step("atoms", 0), whole_step(0))


def flush_after_both(tap):
    tap.write(0, atoms(tap.rank, 0))
    tap.meet("written")
    if tap.rank == 0:
        tap.flush()
    tap.meet("flushed")


@pytest.mark.parametrize("stagers", [1, 2])
def test_a_flush_does_not_wait_for_a_block_that_is_held_back(job, stagers):
    settings = f"stagers = {stagers}\nschedule = ['never.ds']\npatience = '1h'"
    job.configure(f"tap.timeout = '1h'\n[staging]\n{settings}", never="schedule { return false; }")
    job.start(flush_after_both)
    for point in "written", "flushed":
        job.await_ranks(point)
        job.release(point)
    assert "warning" not in job.finish()
    assert_fields(job.step("atoms", 0), whole_step(0))


@pytest.mark.parametrize(
    "case",
    [
        ("launcher = ['mpiexec', '-n', '{stagers}']\nstagers = 'per-node'", "take {stagers} out"),
        ("priority.atmos = 1", "which no rank wrote; did you mean 'atoms'"),
        ("schedule = ['ordered=tme']", "ordered by 'tme', but a block of 'atoms' has no such"),
        ("schedule = ['ordered', 'ordered=t']", "only one order"),
    ],
)
def test_a_mistake_in_the_settings_is_named(job, case):
    job.configure(f"[staging]\n{case[0]}")
    job.start(write_steps)
    job.process.wait(DEADLINE_SECONDS)
    assert case[1] in job.output()


def test_a_launcher_that_passes_no_input_on(job):
    job.configure("staging.launcher = ['mpiexec', '-n', '1', '--stdin', 'none']")
    job.spawn("ds", "run", "--", "sh", "-c", "until test -s output.txt; do sleep 0.05; done")
    job.process.wait(DEADLINE_SECONDS)
    assert "pass its standard input" in job.output()


def pause_midway(tap):
    for step in STEPS:
        if step == STEPS[3]:
            tap.meet("midway")
        tap.write(step, atoms(tap.rank, step))


CORES = os.sched_getaffinity(0)


@pytest.mark.parametrize("case", [("", max(CORES)), (f"staging.core = {min(CORES)}", min(CORES))])
def test_a_nodes_stager_is_pinned(job, case):
    job.configure(f"staging.stagers = 'per-node'\n{case[0]}{BOX}{TAILS}")
    job.start(pause_midway)
    job.await_ranks("midway")
    assert os.sched_getaffinity(job.descendant("ds-stager")) == {case[1]}
    job.release("midway")
    assert "through shared memory" in job.finish()
    job.assert_box_and_tails()


def count_arenas(pid):
    count = 0
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        # The stager is opening and closing step files meanwhile.
        with suppress(FileNotFoundError):
            count += "memfd:" in os.readlink(f"/proc/{pid}/fd/{descriptor}")
    return count


def test_taps_are_spread_evenly(job):
    job.configure("staging.stagers = 3" + BOX + TAILS)
    job.start(pause_midway, RANKS)
    job.await_ranks("midway", RANKS)
    arenas = [count_arenas(pid) for pid in job.descendants("ds-stager")]
    job.release("midway")
    job.finish()
    assert sorted(arenas) == [2, 2, 3]
    job.assert_box_and_tails(RANKS)


@pytest.mark.parametrize("which", [0, 1])
def test_a_killed_stager_loses_nothing(job, which):
    job.configure("staging.stagers = 2" + BOX + TAILS)
    job.start(pause_midway)
    job.await_ranks("midway")
    os.kill(job.descendants("ds-stager")[which], signal.SIGKILL)
    job.release("midway")
    assert "has lost its stager" in job.finish()
    job.assert_box_and_tails()


def test_a_stager_stopped_while_the_ranks_run_is_replaced(job):
    job.configure("staging.stagers = 2\ntap.timeout = '1s'" + BOX + TAILS)
    job.start(pause_midway)
    job.await_ranks("midway")
    stopped = job.descendants("ds-stager")[1]
    os.kill(stopped, signal.SIGSTOP)
    wait_until(lambda: job.output().count("has a stager again") >= 2, "the new stagers")
    assert stopped not in job.descendants("ds-stager")
    job.release("midway")
    said = job.finish()
    assert "does not answer" in said and "the staging area is starting again" in said
    job.assert_box_and_tails()


def test_a_stager_stopped_after_the_ranks_have_ended_is_woken(job):
    job.configure("staging.stagers = 2\ntap.timeout = '3s'" + BOX + TAILS)
    script = '"$@" && touch done && until [ -e end ]; do sleep 0.05; done'
    job.spawn("ds", "run", "--", "sh", "-c", script, "sh", *job.application(write_steps))
    wait_until((job.folder / "done").exists, "the ranks")
    os.kill(job.descendants("ds-stager")[1], signal.SIGSTOP)
    (job.folder / "end").touch()
    said = job.finish()
    assert "waiting for the staging area" in said and "stager ended" not in said
    job.assert_box_and_tails()
