# Services that read services: fan-out, fusion, joins, forwarding and `ds graph`, against NumPy.

import os
import signal
import subprocess

import h5py
import numpy as np
import pytest
from dataservices import Array
from harness import (
    BOX,
    DEADLINE_SECONDS,
    STEPS,
    Patch,
    assert_fields,
    assert_tails,
    atoms,
    in_box,
    speed,
    where,
    whole_step,
    write_steps,
)
from stages import ALL, assert_steps, marks, write_and_wait

FAST = """
[service.fast]
input = "box"
operators = ["std:magnitude", "std:threshold"]
bind = { value = "magnitude" }
params = { lo = 2 }
"""
IDS = '[service.ids]\ninput = "box"\nkeep = ["id"]\n'


def boxed(step):
    return in_box(whole_step(step))


def fast(step):
    fields = boxed(step)
    return where(fields | {"magnitude": speed(fields)}, speed(fields) >= 2)


def folders(job):
    return {path.name for path in job.out.iterdir()} - {".ds"}


@pytest.mark.parametrize(
    "setting",
    [
        pytest.param("", marks=pytest.mark.quick),
        "[staging]\nstagers = 2\nfiles = 'per-stager'",
        "[tap]\nmethod = 'log'",
    ],
)
def test_fan_out(job, setting):
    job.configure(BOX + FAST + IDS + setting)
    job.run(write_steps)
    assert_steps(job, "box", boxed)
    assert_steps(job, "fast", fast)
    assert_steps(job, "ids", lambda step: {"id": boxed(step)["id"]})
    assert job.step("fast", 5)["ds"].attrs["placement"] in ("workers", b"workers")
    job.command("ds", "verify", "out")
    assert job.command("ds", "query", "out", "step == 5", "--service", "fast").split() == [
        "out/fast/step-00000005.h5"
    ]


def test_unstored_neighbours_become_one_kernel_in_the_tap(job):
    job.configure(BOX + "store = false\nplace = 'tap'\n" + FAST + IDS)
    assert job.command("ds", "graph").splitlines() == [
        "atoms  (stream)",
        "├─ fast  (box + magnitude + threshold, fused; in taps or stagers)",
        "└─ ids  (box; in taps or stagers)",
    ]
    job.run(write_steps)
    assert_steps(job, "fast", fast)
    assert_steps(job, "ids", lambda step: {"id": boxed(step)["id"]})
    assert folders(job) == {"fast", "ids"}
    assert job.command("ds", "graph", "out") == job.command("ds", "graph")


def test_fused_operators_keep_their_own_params(job):
    inner = "[service.inner]\ninput = 'box'\noperators = ['std:box']\n"
    inner += "params = { lo = [0.25, 0.25, 0.25], hi = [1, 1, 1] }\n"
    job.configure(BOX + "store = false\n" + inner)
    job.run(write_steps)
    assert_steps(job, "inner", lambda step: in_box(whole_step(step), 0.25, 0.5))


@pytest.mark.parametrize("store", ["true", "false"])
def test_a_stage_specializes_from_step_to_step(job, store):
    tails = "[service.tails]\ninput = 'box'\noperators = ['std:tails']\nparams.fraction = 0.05\n"
    job.configure(BOX + f"store = {store}\n" + tails)
    job.run(write_steps)
    assert_tails([job.step("tails", step) for step in STEPS], list(map(boxed, STEPS)), 0.05, None)


def test_a_specialize_sees_the_steps_that_its_reader_leaves_out(job):
    job.configure(
        "[service.a]\ninput = 'atoms'\noperators = ['count.ds']\nlag = 1\nstore = false\n"
        "[service.b]\ninput = 'a'\nevery = 2\nkeep = ['n']",
        count="output { long n; } param long seen = 0;\n"
        "record { output.n = seen; emit(); } specialize { seen += 1; }",
    )
    job.run(write_steps)
    assert_steps(
        job, "b", lambda s: {"n": np.full_like(whole_step(s)["id"], STEPS.index(s))}, STEPS[::2]
    )


def test_an_event_starts_an_unstored_services_reader_at_its_own_step(job):
    job.configure(
        BOX + "store = false\n" + IDS + "paused = true\n[event.go]\nstart = ['ids']\n"
        "[service.watch]\ninput = 'atoms'\noperators = ['watch.ds']",
        watch='record { emit(); } specialize { if (step == 10) signal("go"); }',
    )
    job.run(write_steps)
    assert_steps(job, "ids", lambda step: {"id": boxed(step)["id"]}, STEPS[2:])


def test_storing_a_service_does_not_change_its_readers_random_numbers(job):
    dice = "operators = ['dice.ds']\n"
    job.configure(
        "".join(
            f"[service.{store}]\ninput = 'atoms'\n{dice}store = {store}\n"
            f"[service.after_{store}]\ninput = '{store}'\n{dice}"
            for store in ("true", "false")
        ),
        dice="output { double r; } record { output.r = random(); emit(); }",
    )
    job.run(write_steps)
    assert_steps(job, "after_false", lambda s: whole_step(s) | {"r": job.step("true", s)["r"][...]})


def test_a_reader_cannot_have_what_an_unstored_service_drops(job):
    job.configure(BOX + "store = false\nkeep = ['x']\n" + IDS + "retries = 0")
    assert "there is no field 'id'" in job.run(write_steps, status=1)


def test_join_takes_the_steps_that_both_have(job):
    job.configure("""
        [service.where]
        input = "atoms"
        keep = ["id", "x"]
        store = false
        [service.how]
        input = "atoms"
        operators = ["std:magnitude"]
        keep = ["id", "magnitude"]
        every = 2
        [service.both]
        input = ["where", "how"]
        operators = ["std:box"]
        params = { lo = [0, 0, 0], hi = [0.5, 0.5, 0.5] }
    """)
    job.run(write_steps)

    def expected(step):
        f = boxed(step)
        return {"id": f["id"], "x": f["x"], "how.id": f["id"], "magnitude": speed(f)}

    assert_steps(job, "both", expected, STEPS[::2])
    assert folders(job) == {"how", "both"}


def test_join_of_unlike_records_must_be_apart(job):
    both = "[service.both]\ninput = ['all', 'box']\n"
    job.configure(ALL + BOX + both + "retries = 0")
    assert 'write join = "apart"' in job.run(write_steps, status=1)
    job.configure(ALL + BOX + both + "join = 'apart'")
    job.command("ds", "recover", "out", "-c", "ds.toml")
    assert_steps(
        job, "both", lambda step: whole_step(step) | {f"box.{k}": v for k, v in boxed(step).items()}
    )


GRID = np.arange(48.0).reshape(6, 8)


def write_two_streams(tap):
    mesh = tap.open("mesh")
    for step in STEPS:
        tap.write(step, atoms(tap.rank, step), {"time": step / 2})
        fields = {
            "T": Patch(GRID + step, slice(3 * tap.rank, 3 * tap.rank + 3)),
            "list": Array(np.arange(2 + tap.rank)),
        }
        mesh.write(step, fields)


def test_the_reader_of_an_unstored_slice_counts_its_cells_afresh(job):
    job.configure(
        "[service.cut]\ninput = 'mesh'\nslice = '1::2, 2:'\nstore = false\n"
        "[service.hot]\ninput = 'cut'\noperators = ['std:threshold']\n"
        "bind.value = 'T'\nparams.lo = 20\n"
    )
    job.run(write_two_streams)
    for step in STEPS:
        cells = np.argwhere((GRID + step)[1::2, 2:] >= 20)
        assert np.array_equal(job.step("hot", step)["cell"], cells)


def mixed(step):
    return whole_step(step) | {"T": GRID + step, "list": np.array([0, 1, 0, 1, 2])}


TWO_STREAMS = "streams = ['atoms', 'mesh']\n[service.both]\ninput = ['atoms', 'mesh']\n"


def test_forwarding_a_join_of_streams_to_a_second_staging_area(job):
    job.configure(TWO_STREAMS + "[service.far]\ninput = 'both'\nforward = 'far.toml'\n")
    (job.folder / "far.toml").write_text(
        "output = 'there'\n[service.whole]\ninput = 'far'\n"
        + BOX.replace("atoms", "far")
        + "keep = ['id']\n"
    )
    stager = subprocess.Popen(["ds-stager", "-c", "far.toml"], cwd=job.folder)
    try:
        job.run(write_two_streams)
        assert stager.wait(DEADLINE_SECONDS) == 0
    finally:
        stager.kill()
    assert_steps(job, "both", mixed)
    assert folders(job) == {"both"}
    job.out = job.folder / "there"
    assert_steps(job, "whole", mixed)
    assert_steps(job, "box", lambda step: {"id": boxed(step)["id"]})
    assert job.step("whole", 5).attrs["time"] == 2.5


def test_forwarding_loses_nothing_with_no_stager_there_and_a_killed_worker(job):
    job.configure(BOX + "[service.far]\ninput = 'box'\nforward = 'far.toml'\n")
    (job.folder / "far.toml").write_text("output = 'there'\ntap.timeout = '100ms'\n")
    job.start(write_and_wait)
    job.await_ranks("written")
    os.kill(job.descendant("ds-stage-worker"), signal.SIGKILL)
    job.release("written")
    job.finish()
    job.command("ds", "recover", "there")
    job.out = job.folder / "there"
    assert_steps(job, "far", boxed)


def test_an_application_without_ds_run_is_finished_by_recovery(job):
    job.configure(BOX + FAST + "[tap]\nmethod = 'log'\n")
    job.command(*job.application(write_steps))
    job.command("ds", "recover", "out")
    assert_steps(job, "fast", fast)


def write_again(tap):
    for step in STEPS[3:]:
        tap.write(step, atoms(tap.rank, step + 1))


def test_a_restart_replaces_the_stages_steps_too(job):
    job.configure(BOX + FAST)
    job.run(write_steps)
    job.command("ds", "run", "--restart", "--", *job.application(write_again))
    assert_steps(job, "fast", lambda step: fast(step + (step >= STEPS[3])))
    (old,) = job.out.glob(".superseded/*/fast/step-00000100.h5")
    assert_fields(h5py.File(old), fast(100))


def write_both_keys(tap):
    tap.write(0, {"key": np.array([1, 2])})


def write_one_key(tap):
    tap.write(0, {"key": np.array([2, 2])})


def test_a_part_that_only_an_earlier_run_had_is_passed_over(job):
    job.configure("[service.p]\ninput = 'atoms'\npartition.key = 'key'\n[service.a]\ninput = 'p.1'")
    job.run(write_both_keys)
    assert_steps(job, "a", lambda step: {"key": np.array([1, 1])}, [0])
    job.command("ds", "run", "--restart", "--", *job.application(write_one_key))
    assert not marks(job)
    assert_steps(job, "p.2", lambda step: {"key": np.array([2, 2, 2, 2])}, [0])
    for service in "p.1", "a":
        assert_steps(job, service, None, [])
        assert len(list(job.out.glob(f".superseded/*/{service}/*.h5"))) == 1


def test_graph_shows_every_kind_of_node(job):
    job.configure(
        BOX
        + "[service.sorted]\ninput = 'box'\nsort = 'id'\nworkers = 2\nstore = false\n"
        + "[service.both]\ninput = ['box', 'sorted']\n"
        + """[service.show]\ninput = 'both'\nprogram = ['echo', 'a"b']\nessential = false\n"""
    )
    assert job.command("ds", "graph").splitlines() == [
        "atoms  (stream)",
        "└─ box  (box; in taps or stagers)",
        "   ├─ sorted  (sort by id; 2 MPI workers; not stored)",
        "   │  └─ both  (join of box and sorted; 1 worker)",
        '   │     └─ show  (program echo a"b; 1 worker; not essential)',
        "   └─ both  (see above)",
    ]
    dot = job.command("ds", "graph", "--dot")
    assert dot.count("->") == 5 and r"a\"b" in dot


@pytest.mark.parametrize(
    "case",
    [
        (
            "input = 'b'\n[service.b]\ninput = 'c'\n[service.c]\ninput = 'a'",
            "form a cycle: 'a' reads",
        ),
        ("input = 'boxx'", "there is no service 'boxx'; did you mean 'box'"),
        ("input = 'box.input'", "there is no service 'box.input'"),
        ("input = ['box', 'nothing']", "there is no service 'nothing'"),
        ("input = 'box'\nstore = false", "'a' is not stored, and no service reads it"),
        ("input = 'box'\nsort = 'id'\nindex = 'x'", "cannot have both 'sort' and 'index'"),
        ("input = 'atoms'\nworkers = 2", "'workers' is for a service that has workers"),
        ("input = 'box'\nforward = 'out'", "this job's own output folder"),
        ("input = 'box'\nforward = 'far'\nkeep_last = 2", "'a' has no files here"),
        ("input = 'p.one'\n[service.p]\ninput = 'box'\npartition.key = 'id'", "no part 'one'"),
        ("input = 'box'\nprogram = './a b'", "there is no shell"),
        ("input = 'box'\nprogram = ['./absent']", "there is no program './absent'"),
        ("input = 'box'\nplugin = 'absent.so'", "absent.so"),
        ("input = 'box'\nplugin = 'ds.toml'", "cannot load the plugin"),
        ("input = 'box'\nworkers = 3\n[pipeline]\nworkers = 2", "workers"),
        ("input = 'box'\noperators = ['std:boxx']", "no standard operator 'boxx'"),
    ],
)
def test_a_mistake_is_found_before_the_application_starts(job, case):
    job.configure(BOX + "[service.a]\n" + case[0])
    said = job.command("ds", "run", "--", "touch", "started", status=1)
    assert case[1] in said, said
    assert not (job.folder / "started").exists()
