# The same build, with libfabric 2.x in place of the system's.

import re
from pathlib import Path

import pytest
from fabrics import SYSTEM, VERSION_2
from harness import BOX, TAILS, write_steps

pytestmark = pytest.mark.needs("libfabric2")

FABRIC = "staging.transport = 'fabric'\n"


def write_with_version_2(tap):
    assert "/libfabric2/" in Path("/proc/self/maps").read_text()
    write_steps(tap)


@pytest.mark.parametrize(
    "setting", ["", "staging.memory = '10kB'", "staging.schedule = ['rate=1MB']"]
)
def test_blocks_are_pulled(job, setting):
    job.configure(FABRIC + setting + BOX + TAILS)
    said = job.command(*VERSION_2, "ds", "run", "--", *job.application(write_with_version_2))
    assert "over libfabric" in said and "warning" not in said, said
    job.assert_box_and_tails()


@pytest.mark.parametrize("stager, ranks", [(SYSTEM, VERSION_2), (VERSION_2, SYSTEM)])
def test_versions_that_differ_lose_nothing(job, stager, ranks):
    job.configure(FABRIC + BOX + TAILS)
    said = job.command(*stager, "ds", "run", "--", *ranks, *job.application(write_steps))
    assert "warning" not in said or re.search("cannot read over '(net|tcp)'", said), said
    job.assert_box_and_tails()
