# store = "memory": readers get the steps from the stagers.

import itertools
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import dataservices as ds
import numpy as np
import pytest
from fabrics import strict
from harness import (
    BOX,
    STEPS,
    TAILS,
    Patch,
    assert_fields,
    atoms,
    divide,
    in_box,
    mpi,
    wait_until,
    whole_step,
    write_steps,
)
from live import (
    LIVE,
    ONE,
    OTHERS,
    assert_box,
    await_steps,
    filed,
    follow,
    stuck_reader,
    write_and_wait,
)
from stages import build


@pytest.mark.quick
@pytest.mark.parametrize(
    "staging", ["", "stagers = 2", "transport = 'fabric'", "stagers = 2\ntransport = 'fabric'"]
)
def test_a_reader_that_keeps_up_leaves_no_file(job, staging):
    job.configure(f"[staging]\n{staging}\n{ONE}")
    job.start(write_and_wait)
    reader, seen = ds.Reader(job.out, "box"), []
    for step in follow(reader):
        seen.append(assert_box(step))
        job.release("written")
    said = job.finish()
    assert seen == STEPS and reader.missed == []
    assert not filed(job) and not job.logs() and "files:" not in said and "warning" not in said
    # The last one is still open, and outlasts the stagers.
    assert_box(step)


def test_readers_that_come_together_need_not_be_counted(job):
    job.configure(LIVE)
    job.start(write_and_wait)
    await_steps(job)
    readers = [follow(ds.Reader(job.out, "box")) for _ in range(3)]
    assert [assert_box(next(steps)) for steps in readers] == [0, 0, 0]
    first = [assert_box(next(readers[0])) for _ in STEPS[1:]]
    job.release("written")
    with ThreadPoolExecutor() as threads:
        rest = list(threads.map(lambda steps: list(map(assert_box, steps)), readers))
    job.finish()
    assert first == STEPS[1:] and rest == [[], first, first] and not filed(job)


def write_until_stopped(tap):
    for step in itertools.count():
        tap.write(step, atoms(tap.rank, step))
        tap.meet(f"after{step}")
        if os.path.exists("stop"):
            return


def test_a_late_follower_gets_what_others_have_read_until_its_room_is_needed(job):
    job.configure("sync = false\nstaging = { stagers = 2, reader_memory = '180 kB' }" + LIVE)
    job.start(write_until_stopped)
    early, late = (ds.Reader(job.out, "box") for _ in range(2))
    with next(follow(early)) as step:
        last = assert_box(step)
    # While more followers are expected, a step that finds no room goes to a file.
    while 0 in late.steps:
        job.release(f"after{last}")
        with next(follow(early, last)) as step:
            last = assert_box(step)
    kept = late.steps
    assert set(kept) - set(filed(job)) > {last}
    with pytest.raises(ds.Error, match="came too late for steps? 0.*set 'readers'"):
        next(follow(late))
    steps = follow(late)
    assert [assert_box(next(steps)) for _ in kept] == kept
    assert late.missed + kept == list(range(last + 1))
    (job.folder / "stop").touch()
    job.release(f"after{last}")
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(list, (follow(early, last), steps))) == [[], []]
    job.finish()
    assert last not in filed(job)


def test_with_no_reader_every_step_ends_in_a_file(job):
    job.configure(
        "staging.stagers = 2" + LIVE + "compression = 'deflate'" + TAILS + "store = 'memory'"
    )
    job.run(write_steps)
    job.assert_box_and_tails()
    job.command("ds", "verify", "out")
    assert list(map(assert_box, follow(ds.Reader(job.out, "box")))) == STEPS


@pytest.mark.parametrize("stagers", [1, 2])
def test_past_the_bound_a_late_reader_reads_on_from_files(job, stagers):
    job.configure(f"[staging]\nstagers = {stagers}\nreader_memory = '{120 // stagers} kB'" + ONE)
    job.start(write_and_wait)
    await_steps(job)
    spilled = filed(job)
    assert 0 < len(spilled) < len(STEPS)
    reader, seen = ds.Reader(job.out, "box"), []
    assert reader.steps == STEPS and assert_box(reader.newest()) == STEPS[-1]
    for step in follow(reader):
        seen.append(assert_box(step))
        job.release("written")
    job.finish()
    assert seen == STEPS and filed(job) == spilled


def test_a_reader_that_hangs_stalls_nothing_and_loses_nothing(job):
    job.configure(ONE)
    job.start(write_and_wait)
    with stuck_reader(job) as process:
        process.send_signal(signal.SIGSTOP)
        job.release("written")
        job.finish()
    assert filed(job) == STEPS[1:]
    for number in STEPS[1:]:
        assert_fields(job.step("box", number), in_box(whole_step(number)))


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT])
def test_the_next_reader_goes_on_where_one_died(job, death):
    job.configure(ONE)
    job.start(write_and_wait)
    with stuck_reader(job) as process:
        process.send_signal(death)
        process.wait()
    reader, seen = ds.Reader(job.out, "box"), []
    for step in follow(reader):
        seen.append(assert_box(step))
        job.release("written")
    job.finish()
    assert seen == STEPS[1:] and reader.missed == [0] and not filed(job)


STOP_EARLY = """
import dataservices as ds
def read(steps):
    for step in steps:
        if step.number == 5:
            {}
{}
"""
UNNAMED = "read(ds.Reader('out', 'box').follow())"
WITH = "with ds.Reader('out', 'box') as reader: read(reader.follow())"


@pytest.mark.parametrize(
    ("stop", "use", "unread"),
    [
        ("raise RuntimeError", UNNAMED, STEPS[1:]),
        ("raise RuntimeError", WITH, STEPS[1:]),
        ("return", WITH, []),
    ],
    ids=["raises", "raises_in_with", "closes"],
)
def test_steps_wait_for_a_follower_unless_it_closed_its_reader(job, stop, use, unread):
    job.configure(LIVE)
    job.start(write_and_wait)
    other = follow(ds.Reader(job.out, "box"))
    next(other)
    job.command(sys.executable, "-c", STOP_EARLY.format(stop, use), status=int(bool(unread)))
    assert [assert_box(next(other)) for _ in STEPS[1:]] == STEPS[1:]
    job.release("written")
    assert not list(other)
    job.finish()
    assert filed(job) == unread


def test_a_follower_that_raised_and_comes_again_counts_once(job):
    job.configure(LIVE + "readers = 2")
    job.start(write_and_wait)
    job.command(sys.executable, "-c", STOP_EARLY.format("raise RuntimeError", UNNAMED), status=1)
    with ds.Reader(job.out, "box") as reader:
        steps = follow(reader)
        assert [assert_box(next(steps)) for _ in STEPS] == STEPS
        assert reader.steps == STEPS
    reader.close()
    with pytest.raises(ds.Error, match="null"):
        next(steps)
    job.release("written")
    job.finish()
    assert filed(job) == STEPS


def test_steps_wait_for_as_many_readers_as_were_named(job):
    job.configure(LIVE + "readers = 2")
    job.start(write_and_wait)
    early = follow(ds.Reader(job.out, "box"))
    assert [assert_box(next(early)) for _ in STEPS] == STEPS
    job.release("written")
    assert not list(early)
    job.finish()
    assert filed(job) == STEPS


def test_steps_that_are_kept_open_can_be_read_after_the_job(job):
    job.configure(LIVE + "readers = 2")
    job.start(write_and_wait)
    await_steps(job)
    steps = list(ds.Reader(job.out, "box"))
    job.release("written")
    job.finish()
    assert list(map(assert_box, steps)) == STEPS


def write_large_steps(tap):
    for step in STEPS:
        tap.write(step, atoms(tap.rank, step, 80_000))
        tap.meet(f"after{step}")


def test_steps_leave_a_taps_buffer_before_it_fills(job):
    """It has room for four blocks, and would drop a fifth."""
    job.configure("sync = false\n[tap]\nbuffer = '22 MB'\nwhen_full = 'drop'" + OTHERS)
    job.start(write_large_steps, ranks=1)
    for count, number in enumerate(STEPS, 1):
        await_steps(job, STEPS[:count], "whole")
        job.await_step("ids", number)
        least = 4_400_000 * (count - 2)
        wait_until(lambda n=least: sum(log.stat().st_size for log in job.logs()) >= n, "the log")
        assert count > 2 or not job.logs()
        if number != STEPS[-1]:
            job.release(f"after{number}")
    steps = follow(ds.Reader(job.out, "whole"))
    for number in STEPS:
        with next(steps) as step:
            np.testing.assert_equal(dict(step), atoms(0, number, 80_000))
    job.release(f"after{number}")
    assert not list(steps)
    job.finish()
    assert not filed(job, "whole") and not job.logs()


GROWING = [8_000] * 4 + [70_000]


def write_growing_steps(tap):
    for step, count in enumerate(GROWING):
        tap.write(step, atoms(tap.rank, step, count))
        tap.meet(f"after{step}")


@pytest.mark.parametrize("when_full", ["drop", "spill"])
def test_unread_steps_give_way_to_a_block_that_finds_no_room(job, when_full):
    """The first four take less than half the buffer, and the last needs most of it."""
    job.configure(f"sync = false\n[tap]\nbuffer = '5 MB'\nwhen_full = '{when_full}'" + OTHERS)
    job.start(write_growing_steps, ranks=1)
    for step, count in enumerate(GROWING):
        job.await_step("ids", step)
        assert_fields(job.step("ids", step), {"id": atoms(0, step, count)["id"]})
        await_steps(job, list(range(step + 1)), "whole")
        if count != GROWING[-1]:
            assert not job.logs()
            job.release(f"after{step}")

    def logged_bytes():
        return sum(log.stat().st_size for log in job.logs() if log.name.startswith("stager"))

    wait_until(lambda: logged_bytes() >= 56 * sum(GROWING), "the blocks to leave the tap")
    job.release(f"after{step}")
    job.finish()
    job.command("ds", "verify", "out")


def test_a_c_reader_on_several_ranks(job):
    lib = os.environ["DS_TEST_BUILD"] + "/lib"
    links = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lds-read"]
    program = build(job, "follower", "follower.c", "mpicc", *links)
    job.configure("staging.stagers = 2" + LIVE + "readers = 3")
    job.start(write_and_wait)
    job.await_ranks("written")
    job.command(*mpi(3), program, "out", "box", str(STEPS[-1]))
    job.finish()
    assert not filed(job)
    for number in STEPS:
        paths = [job.folder / f"got.{number}.{rank}" for rank in range(3)]
        shares = [np.fromfile(path, [("id", "i8"), ("x", "f8", 3)]) for path in paths]
        expected = in_box(whole_step(number))
        assert np.ptp(list(map(len, shares))) <= 1
        for name in "id", "x":
            assert np.array_equal(np.concatenate(shares)[name], expected[name])


READ_IN_CHILDREN = """
import dataservices as ds, multiprocessing, numpy as np
from harness import in_box, whole_step
step = ds.Reader("out", "box")[5]
assert np.array_equal(step["id"], in_box(whole_step(5))["id"])
def read(name):
    return step[name]
with multiprocessing.get_context("fork").Pool(2) as pool:
    for name, array in zip("xv", pool.map(read, "xv")):
        assert np.array_equal(array, in_box(whole_step(5))[name])
"""


@pytest.mark.parametrize("transport", ["shm", "fabric"])
def test_forked_children_can_read_an_open_step(job, transport):
    job.configure(f"staging.transport = '{transport}'" + ONE)
    job.start(write_and_wait)
    await_steps(job)
    job.command(sys.executable, "-c", READ_IN_CHILDREN)
    job.release("written")
    job.finish()


def test_a_reader_that_the_fast_network_keeps_out_falls_back_to_tcp(job):
    job.configure("[staging]\ntransport = 'fabric'\nprovider = 'cxi'" + ONE)
    slingshot = strict("cxi endpoint allocated prov_key tcp_too")
    job.spawn(*slingshot, "SLINGSHOT_VNIS=1", "ds", "run", "--", *job.application(write_and_wait))
    await_steps(job)
    script = READ_IN_CHILDREN.partition("def read")[0]
    said = job.command(*slingshot, "SLINGSHOT_VNIS=2", sys.executable, "-c", script)
    assert "a reader falls back" in said and "over 'cxi'" in said
    job.release("written")
    job.finish()


SHAPE = (70, 61, 83)


def write_everything(tap):
    random = np.random.default_rng(1)
    whole = random.random(SHAPE)
    boxes = divide(SHAPE, 2, tap.ranks + 1)[tap.rank]
    # Every value is taken, so its holes need a wider type.
    small = (np.arange(whole.size) % 256).astype("u1").reshape(SHAPE)
    for step in 1, 2:
        fields = {
            **atoms(tap.rank, step, [90_000, 0, 7, 1000][tap.rank]),
            "ions/q": random.random(3 + tap.rank).astype("f2"),
            "T": [Patch(whole, box, 2) for box in boxes],
            "n": [Patch((whole * 99).astype("i4"), box) for box in boxes],
            "flags": [Patch(small, box) for box in boxes],
            "state": ds.Array(np.arange(5 + tap.rank)),
        }
        tap.write(step, fields, {"time": step / 2, "T/units": "K", "cell": np.eye(3).ravel()})
    tap.flush()
    tap.meet("written")


SERVICES = {
    "all": "",
    "plane": "keep = ['T']\nslice = '3, ::2, 5:50'",
    "tails": "operators = ['std:tails']\nparams = { fraction = 0.05 }\nkeep = ['id', 'speed']",
    "some": "ranks = '0, 2'\nkeep = ['id', 'x']",
    "coarse": "keep = ['T']\ncoarsen = [10, 61, 1]",
}


def contents(step):
    return {
        "counts": (step.number, step.ranks, step.records, step.complete),
        "attrs": dict(step.attrs),
        "features": dict(step.features),
        "fields": {
            name: (step.kind(name), step.had_ghosts(name), np.ma.filled(step[name], 111))
            for name in step
        },
    }


@pytest.mark.parametrize("staging", ["", "stagers = 3", "transport = 'fabric'"])
def test_a_step_in_memory_reads_as_its_file_does(job, staging):
    config = f"[staging]\n{staging}\n"
    for name, keys in SERVICES.items():
        config += f"[service.{name}]\ninput = 'atoms'\n{keys}\n"
        config += f"[service.live_{name}]\ninput = 'atoms'\nstore = 'memory'\n{keys}\n"
    job.configure(config)
    job.start(write_everything, 4)
    job.await_ranks("written", 4)
    for name in SERVICES:
        for service in name, f"live_{name}":
            await_steps(job, [1, 2], service)
        assert not filed(job, f"live_{name}")
        for number in 1, 2:
            live, stored = (ds.Reader(job.out, each)[number] for each in (f"live_{name}", name))
            np.testing.assert_equal(contents(live), contents(stored))
    job.release("written")
    job.finish()
    job.command("ds", "verify", "out")
    for name in SERVICES:
        live, stored = (ds.Reader(job.out, each)[2] for each in (f"live_{name}", name))
        np.testing.assert_equal(contents(live), contents(stored))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (LIVE + "keep_last = 2", "'keep_last' needs files"),
        (LIVE + "compression.x = { codec = 'zfp', error = 0.1 }", "use a lossless codec"),
        (LIVE + "[service.more]\ninput = 'box'", "another service reads 'box'"),
        (LIVE + "sort = 'id'", "needs no workers"),
        (BOX + "[service.more]\ninput = 'box'\nstore = 'memory'", "reads a stream"),
        (BOX + "readers = 2", "'readers' is for"),
    ],
)
def test_what_needs_files_is_refused(job, keys, message):
    job.configure(keys)
    job.spawn("ds", "run", "--", "true")
    assert job.wait() != 0 and message in job.output(), job.output()
