# A compiler that crashes or hangs costs one request, and the job goes on.

import pytest
from faults import Fault, await_end
from harness import BOX, STEPS, TAILS, atoms, linked_code, pause_midway, wait_until, write_steps

WORKER = "ds-compile-worker"
IN_TAP = BOX + "place = 'tap'" + TAILS + "place = 'tap'"
SAYS = {"crash": "the compiler crashed", "stall": "the compiler did not finish in"}


def limit(effect, seconds):
    """Short only where the test must wait it out."""
    return f"DS_COMPILE_TIMEOUT={seconds if effect == 'stall' else 60}"


def break_compiler(job, effect, **options):
    """It fails as it is about to answer."""
    return Fault(job, "send", effect, path="", program=WORKER, **options)


@pytest.mark.parametrize("effect", ["crash", "stall"])
def test_at_the_start_the_application_is_not_run(job, effect):
    job.configure(BOX)
    broken = [*break_compiler(job, effect).env, limit(effect, 1)]
    assert SAYS[effect] in job.command(*broken, "ds", "run", "--", "touch", "started", status=1)
    assert not (job.folder / "started").exists()


def test_a_bad_timeout_is_named(job):
    job.configure(BOX)
    said = job.command("env", "DS_COMPILE_TIMEOUT=1m", "ds", "run", "--", "true", status=1)
    assert "$DS_COMPILE_TIMEOUT is '1m'" in said


def start_and_break_midway(job, effect, *variables):
    fault = break_compiler(job, effect, on=False)
    job.spawn(*fault.env, *variables, "ds", "run", "--", *job.application(pause_midway))
    job.await_ranks("midway")
    job.await_step("tails", 5)
    fault.turn(True)
    return fault


@pytest.mark.parametrize("effect", ["crash", "stall"])
def test_on_a_push_the_old_version_goes_on(job, effect):
    job.configure(BOX + "place = 'stager'" + TAILS + "place = 'stager'")
    fault = start_and_break_midway(job, effect, limit(effect, 4))
    push = ["ds", "push", "out", "box", "std:box", "-D", "hi=[0.8, 0.8, 0.8]"]
    assert SAYS[effect] in job.command(*push, status=1)
    fault.turn(False)
    job.command("ds", "push", "out", "later", "std:box", "--paused")
    job.release("midway")
    assert "stager ended" not in job.finish()
    job.assert_box_and_tails()


# After a longer gap than the last, a tap would leave `tails` to the stager.
EVEN_STEPS = range(0, 60, 10)


def warm_up_and_write(tap):
    """With each step the params change, and a kernel is made for them."""
    for step in EVEN_STEPS:
        tap.write(step, atoms(tap.rank, step))
        if step == 0:
            tap.flush()
            wait_until(linked_code, "a kernel")
            tap.meet("warm")
    tap.meet("written")


@pytest.mark.parametrize("effect", ["crash", "stall"])
def test_on_respecialization_the_general_kernel_goes_on(job, effect):
    """The deadline is beyond the test's own, so nothing may wait for it."""
    job.configure(IN_TAP)
    fault = break_compiler(job, effect, on=False)
    patient = [*fault.env, "DS_COMPILE_TIMEOUT=1000"]
    job.spawn(*patient, "ds", "run", "--", *job.application(warm_up_and_write))
    job.await_ranks("warm")
    job.await_step("tails", STEPS[0])
    fault.turn(True)
    job.release("warm")
    job.await_ranks("written")
    fault.await_hit()
    job.release("written")
    assert "stager ended" not in job.finish()
    job.assert_box_and_tails(numbers=EVEN_STEPS)


def meet_and_write(tap):
    tap.meet("opened")
    write_steps(tap)


def test_with_no_kernel_at_all_the_blocks_are_kept(job):
    job.configure(BOX + TAILS)
    fault = break_compiler(job, "crash", on=False)
    job.spawn(*fault.env, "ds", "run", "--", *job.application(meet_and_write))
    job.await_ranks("opened")
    fault.turn(True)
    job.release("opened")
    said = job.finish(status=1)
    assert SAYS["crash"] in said and "stager ended" not in said
    job.command("ds", "recover", "out")
    job.assert_box_and_tails()


def test_a_hung_compiler_ends_with_its_parent(job):
    job.configure(BOX)
    fault = break_compiler(job, "stall")
    job.spawn(*fault.env, "ds", "run", "--", "true")
    fault.await_hit()
    worker = job.descendant(WORKER)
    job.process.kill()
    job.process.wait()
    try:
        await_end([worker])
    finally:
        fault.turn(False)
