# Logs on their own: listed, damaged, and recovered by several processes.
# RUN: %python %s %t

import json

import numpy as np
from harness import (
    BOX,
    STEPS,
    TAILS,
    Patch,
    assert_fields,
    cases,
    in_box,
    main,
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
        patch.memory[0] = 1e9
        tap.write(step, {"T": patch}, {"time": step / 2})


@cases("", "service.every = { input = 'atoms', operators = ['std:every_nth'] }")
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


@cases(2, 4, 7)
def test_recovery_under_mpi(job, processes):
    job.configure(LOG + BOX + TAILS)
    job.command(*job.application(write_steps, ranks=3))
    assert job.command(*mpi(processes), "ds", "recover", "out") == "recovered 12 step files\n"
    job.assert_box_and_tails(ranks=3)
    assert "warning" not in job.command("ds", "verify", "out")
    assert job.command(*mpi(processes), "ds", "recover", "out") == "recovered 0 step files\n"


@cases((1, 3), (3, 1), (3, 2))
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


@cases("header", "data", "cut")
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


@cases(-2, -1)
def test_the_footer_holds_nothing_unique(job, record):
    job.configure(LOG + BOX + TAILS)
    job.command(*job.application(write_steps))
    for log in job.logs():
        data = bytearray(log.read_bytes())
        data[record_offsets(log)[record] + 20] ^= 1
        log.write_bytes(data)
    job.command("ds", "recover", "out")
    job.assert_box_and_tails()


main()
