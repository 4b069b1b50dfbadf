# Ranks on unlike processors each get code for their own.

import shlex
from pathlib import Path

import pytest
from harness import assert_fields, atoms, joined, linked_code, wait_until

pytestmark = pytest.mark.needs("avx2")

SERVICE = "[service.own]\ninput = 'atoms'\noperators = ['own.ds']\nplace = 'tap'\n"
LOW_HALF = "input { double x[3]; } record { if (input.x[0] < 0.5) emit(); }"


def test_each_processor_gets_its_own_code(job):
    job.configure(SERVICE, own=LOW_HALF)
    ranks = [
        f"DS_CPU={cpu} " + shlex.join(job.application(write_once, only=[rank]))
        for rank, cpu in enumerate(["x86-64", "haswell"])
    ]
    job.command("ds", "run", "--", "sh", "-c", f"{ranks[0]} & {ranks[1]} && wait $!")
    vzeroupper = bytes.fromhex("c5f877")
    codes = [(job.folder / f"code.{rank}").read_bytes() for rank in range(2)]
    assert [vzeroupper in code for code in codes] == [False, True]
    fields = joined([atoms(rank, 0) for rank in range(2)])
    low = fields["x"][:, 0] < 0.5
    assert_fields(job.step("own", 0), {name: array[low] for name, array in fields.items()})


def write_once(tap):
    tap.write(0, atoms(tap.rank, 0))
    wait_until(linked_code, "a kernel")
    Path(f"code.{tap.rank}").write_bytes(linked_code())
