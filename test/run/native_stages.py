# Plugins and programs as stages: their results, and what their faults cost.

import json

import pytest
from harness import STEPS, wait_until, whole_step, write_steps
from stages import ALL, assert_steps, marks, plugin, program, scaled, status, tries, write_and_wait


@pytest.mark.quick
def test_a_chain_of_plugins_with_replicas(job):
    first = plugin(job, "a", "atoms", "workers = 2\nstore = false", factor=2)
    job.configure(first + plugin(job, "b", "a", "compression = 'deflate'", factor=3))
    job.run(write_steps)
    assert_steps(job, "b", lambda step: scaled(step, a=2, b=3))
    assert job.step("b", 0)["b"].compression == "gzip"
    assert {path.name for path in job.out.iterdir()} == {".ds", "b"}
    assert all(len(tries(job, "a", step)) == 1 for step in STEPS)


@pytest.mark.parametrize("workers", [1, 3])
def test_an_mpi_plugin_survives_the_loss_of_a_rank(job, workers):
    keys = f"workers = {workers}"
    job.configure(ALL + plugin(job, "a", "all", keys, mpi=True, fault="crash", fault_step=10))
    job.run(write_steps)
    assert_steps(job, "a", lambda step: scaled(step, a=1))
    for step in STEPS:
        total = whole_step(step)["id"].sum()
        assert list(job.step("a", step).attrs["ids_and_ranks"]) == [total, workers]


@pytest.mark.parametrize(
    "case",
    [
        ("crash", "was killed by signal 9"),
        ("exit", "ended with status 0"),
        ("hang", "was ended at its 'timeout'"),
        ("fail", "the lattice is upside down"),
        ("get", "'xx'"),
        ("length", "record"),
        ("signal", "do not list 'unlisted'"),
    ],
)
def test_a_fault_costs_a_retry(job, case):
    keys = "timeout = '5s'" if case[0] == "hang" else ""
    job.configure(ALL + plugin(job, "a", "all", keys, fault=case[0], fault_step=10))
    (warning,) = [line for line in job.run(write_steps).splitlines() if "step 10:" in line]
    assert case[1] in warning and "tried again" in warning, warning
    assert_steps(job, "a", lambda step: scaled(step, a=1))
    assert [len(tries(job, "a", step)) for step in STEPS] == [1, 1, 2, 1, 1, 1]


def test_a_step_that_keeps_failing_is_kept_for_recovery(job):
    def configure(**fault):
        first = plugin(job, "a", "all", "retries = 1", **fault)
        job.configure(ALL + "store = false\n" + first + plugin(job, "b", "a", factor=2))

    configure(fault="crash", fault_step=10, faults=99)
    assert "'a' failed on 1 step (10)" in job.run(write_steps, status=1)
    assert_steps(job, "b", lambda step: scaled(step, a=1, b=2), [s for s in STEPS if s != 10])
    assert_steps(job, "all", whole_step, [10])
    assert marks(job) == {("all", 10): ["a", "b"]}
    assert len(tries(job, "a", 10)) == 2

    assert "'a' failed on 1 step (10)" in job.command("ds", "recover", "out", status=1)
    configure()
    job.command("ds", "recover", "out", "-c", "ds.toml")
    assert_steps(job, "b", lambda step: scaled(step, a=1, b=2))
    assert not (job.out / "all").exists()


@pytest.mark.parametrize(
    "case",
    [({"factr": 2}, "no option 'factr'; did you mean 'factor'"), ({"factor": "2"}, "1 number")],
)
def test_a_bad_option_is_found_before_the_application_starts(job, case):
    job.configure(plugin(job, "a", "atoms", **case[0]))
    assert case[1] in job.command("ds", "run", "--", "touch", "started", status=1)
    assert not (job.folder / "started").exists()


def test_a_plugins_signal_starts_and_stops_stages_at_its_own_step(job):
    job.configure(
        ALL
        + plugin(job, "a", "all", "signals = ['found']\nworkers = 2", signal_step=10)
        + plugin(job, "before", "all")
        + plugin(job, "after", "all", "paused = true")
        + "[event.found]\nstart = ['after']\nstop = ['before']\n"
    )
    job.run(write_steps)
    assert_steps(job, "before", lambda step: scaled(step, before=1), STEPS[:3])
    assert_steps(job, "after", lambda step: scaled(step, after=1), STEPS[2:])


def test_a_stage_that_stops_itself_drops_its_queue(job):
    first = plugin(job, "a", "all", "signals = ['found']", signal_step=10, gate="open")
    job.configure(ALL + "store = false\n" + first + "[event.found]\nstop = ['a']\n")
    job.start(write_and_wait)
    job.await_ranks("written")
    wait_until(lambda: tries(job, "a", 0), "the first step")
    wait_until(lambda: status(job)["stages"]["a"]["queued_steps"] == 5, "the queue")
    (job.folder / "open").touch()
    job.release("written")
    job.finish()
    assert_steps(job, "a", lambda step: scaled(step, a=1), STEPS[:3])
    assert not (job.out / "all").exists()


def test_recovery_takes_mended_signals_and_says_what_it_cannot_take(job):
    job.configure(ALL + plugin(job, "a", "all", "retries = 0", signal_step=10))
    assert "do not list 'found'" in job.run(write_steps, status=1)
    job.configure(plugin(job, "a", "atoms", signal_step=10))
    assert "'a' now has another input" in job.command(
        "ds", "recover", "out", "-c", "ds.toml", status=1
    )
    job.configure(ALL + plugin(job, "a", "all", "signals = ['found']", signal_step=10))
    job.command("ds", "recover", "out", "-c", "ds.toml")
    assert_steps(job, "a", lambda step: scaled(step, a=1))


def test_a_rerun_replaces_a_stages_files_only_as_a_restart(job):
    job.configure(plugin(job, "a", "atoms"))
    job.run(write_steps)
    job.configure(plugin(job, "a", "atoms", "retries = 0", factor=2))
    job.run(write_steps, status=1)
    assert_steps(job, "a", lambda step: scaled(step, a=1))
    job.command("ds", "recover", "out", "--restart")
    assert_steps(job, "a", lambda step: scaled(step, a=2))


def test_native_code_cannot_be_pushed(job):
    job.configure(ALL + plugin(job, "a", "all"))
    job.start(write_and_wait)
    job.await_ranks("written")
    assert "cc.so" in job.command("ds", "push", "out", "new", "../cc.so", status=1)
    said = job.command("ds", "push", "out", "a", "std:tag", status=1)
    assert "runs in workers" in said, said
    job.release("written")
    job.finish()


def configure_program(job, words, keys=""):
    job.configure(ALL + f"[service.next]\ninput = 'all'\nprogram = {json.dumps(words)}\n{keys}")


@pytest.mark.parametrize("keys", ["workers = 2", "mpi = true\nworkers = 3"])
def test_a_program_reads_and_writes_through_the_apis(job, keys):
    configure_program(job, [program(job), "{folder}", "{input}", "{step}"], keys)
    job.run(write_steps)
    assert_steps(job, "next", lambda step: {"next": whole_step(step)["id"] + 1})
    assert len(job.step("next", 0)["ds/blocks"]) == (3 if "mpi" in keys else 1)


def test_a_program_may_write_nothing_and_its_words_stay_text(job):
    configure_program(job, ["cp", "{file}", "copy $(x); {step}"])
    job.run(write_steps)
    for step in STEPS:
        assert (job.folder / f"copy $(x); {step}").read_bytes() == job.path(
            "all", step
        ).read_bytes()
    assert_steps(job, "next", None, [])


def test_a_program_must_write_its_own_step(job):
    configure_program(job, [program(job), "{folder}", "{input}", "{step}", "5"], "retries = 0")
    assert "it wrote step 5, and must write" in job.run(write_steps, status=1)
    assert_steps(job, "next", lambda step: {"next": whole_step(step)["id"] + 1}, [5])
