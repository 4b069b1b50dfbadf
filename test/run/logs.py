# Logs on their own: listed, damaged, and recovered by several processes.

import json
import os

import numpy as np
import pytest
from harness import (
    BOX,
    STEPS,
    TAILS,
    Patch,
    assert_fields,
    atoms,
    in_box,
    mpi,
    whole_step,
    write_steps,
)

LOG = "tap.method = 'log'\n"
MAGIC = b"DSLOG\r\n\x1a"


def record_offsets(log):
    data = log.read_bytes()
    return [at for at in range(0, len(data), 64) if data[at : at + 8] == MAGIC]


def field(step):
    values = np.arange(48.0).reshape(6, 8) * step
    values[0, :step] = np.nan
    return values


def write_with_wild_ghosts(tap):
    for step in range(1, 4):
        patch = Patch(field(step), np.s_[3 * tap.rank : 3 * tap.rank + 3], 1)
        patch.data[0] = 1e9
        tap.write(step, {"T": patch}, {"time": step / 2})


@pytest.mark.parametrize(
    "service",
    [
        pytest.param("", marks=pytest.mark.quick),
        "service.every = { input = 'atoms', operators = ['std:every_nth'] }",
    ],
)
def test_logs_are_listed_from_their_characteristics(job, service):
    job.configure(LOG + service)
    job.command(*job.application(write_with_wild_ghosts))
    assert "atoms: 3 steps, from 1 to 3" in job.command("ds", "ls", "out")
    steps = json.loads(job.command("ds", "query", "out", "max(T) > 50", "--json"))["steps"]
    assert [(each["step"], each["path"], each["complete"]) for each in steps] == [
        (2, None, True),
        (3, None, True),
    ]
    for each in steps:
        values, entry = field(each["step"]), each["fields"]["T"]
        assert (entry["min"], entry["max"]) == (np.nanmin(values), np.nanmax(values))
        assert (entry["nans"], entry["count"], entry["shape"]) == (each["step"], 48, [6, 8])
    assert "holds for 1 step in logs" in job.command("ds", "query", "out", "time == 1")


@pytest.mark.parametrize("processes", [2, 4, 7])
def test_recovery_under_mpi(job, processes):
    job.configure(LOG + BOX + TAILS)
    job.command(*job.application(write_steps, ranks=3))
    assert job.command(*mpi(processes), "ds", "recover", "out") == "recovered 12 step files\n"
    job.assert_box_and_tails(ranks=3)
    assert "warning" not in job.command("ds", "verify", "out")
    assert job.command(*mpi(processes), "ds", "recover", "out") == "recovered 0 step files\n"


@pytest.mark.parametrize("processes", [(1, 3), (3, 1), (3, 2)])
def test_recovery_goes_on_from_where_it_was_stopped(job, processes):
    job.configure(LOG + BOX + TAILS)
    job.command(*job.application(write_steps))
    obstacles = [job.path("tails", 10), job.path("box", 21)]
    for path in obstacles:
        path.mkdir(parents=True)
    job.command(*mpi(processes[0]), "ds", "recover", "out", status=1)
    for path in obstacles:
        path.rmdir()
    assert "recovered 2 step files" in job.command(*mpi(processes[1]), "ds", "recover", "out")
    job.assert_box_and_tails()


@pytest.mark.parametrize("where", ["header", "data", "cut"])
def test_damage_costs_one_block_and_is_named(job, where):
    job.configure(LOG + BOX)
    job.command(*job.application(write_steps))
    log = job.logs()[1]
    blocks = record_offsets(log)[1:]
    data = bytearray(log.read_bytes())
    lost = 100 if where == "cut" else 10
    if where == "cut":
        del data[blocks[5] + 5000 :]
    else:
        data[blocks[2] + (20 if where == "header" else 5000)] ^= 1
    log.write_bytes(data)
    named = f"rank 1's block of 'atoms', step {lost}"
    assert named in job.command("ds", "verify", "out", status=1)
    job.command(*mpi(2), "ds", "recover", "out", status=1)
    for step in STEPS:
        file = job.step("box", step, complete=step != lost)
        assert_fields(file, in_box(whole_step(step, 1 if step == lost else 2)))


def crash_in_step_10(tap):
    for step in STEPS[: 3 - tap.rank]:
        tap.write(step, atoms(tap.rank, step + 1000 * (step == 10)))
    os._exit(0)


def restart_from_step_10(tap):
    for step in STEPS[2:]:
        tap.write(step, atoms(tap.rank, step))


def test_launches_are_never_mixed_in_a_step(job):
    job.configure(LOG + BOX)
    job.command(*job.application(crash_in_step_10))
    job.command(*job.application(restart_from_step_10))
    assert "is in the logs without rank 1" in job.command("ds", "verify", "out", status=1)
    job.command("ds", "apply", "std:every_nth", "-D", "n=1", "out", "-o", "out")
    assert_fields(job.step("every_nth", 10), whole_step(10))


@pytest.mark.parametrize("setting", ["", "keep_last = 2"])
def test_a_step_that_a_restart_has_redone_needs_no_log(job, setting):
    job.configure(BOX + setting)
    job.run(crash_in_step_10, status=1)
    job.run(restart_from_step_10)
    assert "a later run has redone step 10" in job.command("ds", "recover", "out")
    job.command("ds", "verify", "out")
    assert not job.logs() and job.path("box", 10).exists() == (not setting)


@pytest.mark.parametrize("ranks", [[1], [0, 1]])
def test_a_log_that_has_lost_its_first_note(job, ranks):
    job.configure(LOG + BOX)
    job.command(*job.application(write_steps))
    for log in map(job.logs().__getitem__, ranks):
        data = bytearray(log.read_bytes()[: record_offsets(log)[-2]])
        data[70] ^= 1
        log.write_bytes(data)
    said = job.command("ds", "recover", "out", status=1)
    if len(ranks) == 2:
        assert "ds recover -c ds.toml" in said
        job.command("ds", "recover", "out", "-c", "ds.toml", status=1)
    for step in STEPS:
        assert_fields(job.step("box", step), in_box(whole_step(step)))


@pytest.mark.parametrize("notes", [1, 2])
def test_a_damaged_journal(job, notes):
    job.configure(LOG + BOX)
    job.path("box", 5).mkdir(parents=True)
    job.run(write_steps, status=1)
    job.path("box", 5).rmdir()
    (journal,) = job.out.glob(".ds/runs/*/journal")
    data = bytearray(journal.read_bytes())
    for offset in record_offsets(journal)[:notes]:
        data[offset + 70] ^= 1
    journal.write_bytes(data)
    if notes == 2:
        assert "ds recover -c ds.toml" in job.command("ds", "recover", "out", status=1)
    job.command("ds", "recover", "out", *(["-c", "ds.toml"] if notes == 2 else []))
    assert_fields(job.step("box", 5), in_box(whole_step(5)))


def test_parallel_recovery_keeps_only_the_last(job):
    job.configure(LOG + BOX + "keep_last = 2")
    job.command(*job.application(write_steps))
    job.command(*mpi(4), "ds", "recover", "out")
    assert sorted(job.out.glob("box/*")) == [job.path("box", step) for step in STEPS[-2:]]


@pytest.mark.parametrize("record", [-2, -1])
def test_the_footer_holds_nothing_unique(job, record):
    job.configure(LOG + BOX + TAILS)
    job.command(*job.application(write_steps))
    for log in job.logs():
        data = bytearray(log.read_bytes())
        data[record_offsets(log)[record] + 20] ^= 1
        log.write_bytes(data)
    job.command("ds", "recover", "out")
    job.assert_box_and_tails()
