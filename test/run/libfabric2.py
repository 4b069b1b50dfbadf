# The same build, with libfabric 2.x in place of the system's.
# REQUIRES: libfabric2
# RUN: %python %s %t

import re
from pathlib import Path

from fabrics import SYSTEM, VERSION_2
from harness import BOX, TAILS, cases, main, write_steps

FABRIC = "staging.transport = 'fabric'\n"


def write_with_version_2(tap):
    assert "/libfabric2/" in Path("/proc/self/maps").read_text()
    write_steps(tap)


@cases("", "staging.memory = '10kB'", "staging.schedule = ['rate=1MB']")
def test_blocks_are_pulled(job, setting):
    job.configure(FABRIC + setting + BOX + TAILS)
    said = job.command(*VERSION_2, "ds", "run", "--", *job.application(write_with_version_2))
    assert "over libfabric" in said and "warning" not in said, said
    job.assert_box_and_tails()


@cases((SYSTEM, VERSION_2), (VERSION_2, SYSTEM))
def test_versions_that_differ_lose_nothing(job, case):
    stager, ranks = case
    job.configure(FABRIC + BOX + TAILS)
    said = job.command(*stager, "ds", "run", "--", *ranks, *job.application(write_steps))
    assert "warning" not in said or re.search("cannot take .*provider '(net|tcp)'", said), said
    job.assert_box_and_tails()


main()
