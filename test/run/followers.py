# Any follower, of files or of the stagers' memory: deleted steps, late ones and restarts.

import shlex

import dataservices as ds
import pytest
from harness import (
    BOX,
    STEPS,
    atoms,
    write_steps,
)
from live import ONE, assert_box, follow, write_and_wait


def test_a_follower_names_the_steps_that_were_deleted(job, capfd):
    job.configure(BOX + "keep_last = 2")
    job.run(write_steps)
    reader = ds.Reader(job.out, "box")
    assert list(map(assert_box, follow(reader, after=0))) == STEPS[-2:]
    assert reader.missed == STEPS[1:-2] and "deleted before" in capfd.readouterr().err


def test_a_follower_gets_a_step_that_comes_late(job):
    job.configure(BOX)
    job.run(write_steps)
    job.path("box", 5).rename(job.folder / "aside")
    reader = ds.Reader(job.out, "box")
    steps = follow(reader)
    assert [next(steps).number for _ in range(3)] == [0, 10, 20] and reader.missed == [5]
    (job.folder / "aside").rename(job.path("box", 5))
    assert sorted(map(assert_box, steps)) == [5, 21, 100] and reader.missed == []


def write_later_steps(tap):
    for step in 20, 30:
        tap.write(step, atoms(tap.rank, step))
    tap.meet("written")


@pytest.mark.parametrize("config", [BOX, ONE])
@pytest.mark.parametrize("is_early", [True, False])
def test_a_follower_can_wait_for_the_next_run(job, config, is_early):
    job.configure(config)
    job.run(write_steps)
    if is_early:
        reader = ds.Reader(job.out, "box", next_run=True)
        with pytest.raises(TimeoutError):
            next(reader.follow(timeout=0))
    job.start(write_later_steps, flags=["--restart"])
    job.await_ranks("written")
    if not is_early:
        job.await_step("box", 20)
        reader = ds.Reader(job.out, "box", next_run=True)
    seen = []
    for step in follow(reader):
        seen.append(assert_box(step))
        job.release("written")
    job.finish()
    assert (seen if config == ONE else sorted(seen)) == [20, 30] and reader.missed == []


def write_again(tap):
    for step in 10, 20, 21, 200:
        tap.write(step, atoms(tap.rank, step), {"is_again": 1})
    tap.meet("again")


@pytest.mark.parametrize("config", [BOX, ONE])
def test_steps_that_a_launch_writes_again_are_given_again(job, config):
    job.configure(config)
    launches = (shlex.join(job.application(each)) for each in (write_and_wait, write_again))
    job.spawn("ds", "run", "--restart", "--", "sh", "-c", "; ".join(launches))
    reader, seen = ds.Reader(job.out, "box"), [[], []]
    for step in follow(reader):
        seen["is_again" in step.attrs].append(assert_box(step))
        for name, steps, count in ("written", seen[0], len(STEPS)), ("again", seen[1], 4):
            if len(steps) == count:
                job.release(name)
    job.finish()
    assert list(map(sorted, seen)) == [STEPS, [10, 20, 21, 200]] and reader.missed == []
