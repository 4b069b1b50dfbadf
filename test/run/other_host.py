# Ranks on another host: a network namespace joined to the stager's by a veth.
# The test runs in namespaces of its own, which end with it.

import os
import shlex
import subprocess
import sys

import pytest
from fabrics import FAR, join_hosts
from harness import BOX, STEPS, TAILS, write_steps

pytestmark = [pytest.mark.needs("namespaces"), pytest.mark.under("unshare", "--net", "--mount")]


@pytest.fixture(scope="module", autouse=True)
def hosts():
    join_hosts()


@pytest.mark.parametrize("setting", ["", "staging.interface = 'near'"])
def test_ranks_reach_the_stager_over_the_network(job, setting):
    job.configure(setting + BOX + TAILS)
    said = job.command("ds", "run", "--", *FAR, *job.application(write_steps))
    assert "over libfabric" in said and "warning" not in said, said
    job.assert_box_and_tails()


def test_shared_memory_cannot_cross_hosts_but_loses_nothing(job):
    job.configure("staging.transport = 'shm'" + BOX + TAILS)
    said = job.command("ds", "run", "--", *FAR, *job.application(write_steps))
    assert "the stager is on another host" in said
    job.assert_box_and_tails()


def test_several_stagers_listen_when_asked(job):
    job.configure(BOX + TAILS)
    said = job.command("ds", "run", "--stagers", "2", "--", *FAR, *job.application(write_steps))
    assert "over libfabric" in said and "warning" not in said, said
    job.assert_box_and_tails()


# What ssh would do for mpiexec.
LOGIN = """#!/bin/sh
shift
exec ip netns exec far unshare --uts sh -c "hostname far; $*"
"""


def write_and_wait(tap):
    write_steps(tap)
    tap.meet("written")


def test_a_stager_on_each_node(job):
    login = job.folder.parent / "login"
    login.write_text(LOGIN)
    login.chmod(0o755)
    (job.folder / "hosts").write_text("192.0.2.1\n192.0.2.2\n")
    cluster = [
        "OMPI_MCA_orte_default_hostfile=hosts",
        f"OMPI_MCA_plm_rsh_agent={login}",
        "OMPI_MCA_btl=self,tcp",
        "OMPI_MCA_oob_tcp_if_include=192.0.2.0/24",
    ]
    job.configure("staging.stagers = 'per-node'" + BOX + TAILS)
    near, far = (shlex.join(job.application(write_and_wait, 4, only)) for only in ([1, 2], [0, 3]))
    job.spawn(
        "env", *cluster, "ds", "run", "--", "sh", "-c", f"{near} & {' '.join(FAR)} {far}; wait"
    )
    job.await_ranks("written", 4)
    cores = [os.sched_getaffinity(pid) for pid in job.descendants("ds-stager")]
    job.release("written")
    said = job.finish()
    assert cores == [{max(os.sched_getaffinity(0))}] * 2
    assert "over libfabric" not in said and "warning" not in said, said
    job.assert_box_and_tails(4)


def list_ports(tap):
    write_steps(tap)
    tap.flush()
    subprocess.run("ss -Hltn > ports", shell=True, check=True)


@pytest.mark.parametrize("transport", ["shm", "fabric"])
def test_a_local_job_listens_on_loopback_at_most(job, transport):
    job.configure(f"staging.transport = '{transport}'")
    job.run(list_ports, ranks=1)
    ports = [line.split()[3] for line in (job.folder / "ports").read_text().splitlines()]
    assert bool(ports) == (transport == "fabric")
    assert all(port.startswith("127.0.0.1:") for port in ports), ports


FOLLOW = """
import dataservices as ds, numpy as np, pathlib
from harness import in_box, whole_step
for step in ds.Reader("out", "box").follow():
    assert np.array_equal(step["x"], in_box(whole_step(step.number))["x"])
    print(step.number)
    pathlib.Path("written.go").touch()
"""


@pytest.mark.parametrize("stagers", ["1", "2"])
def test_a_live_reader_on_another_host(job, stagers):
    job.configure(BOX + "store = 'memory'\nreaders = 1")
    job.start(write_and_wait, flags=["--stagers", stagers])
    assert job.command(*FAR, sys.executable, "-c", FOLLOW).split() == list(map(str, STEPS))
    job.finish()
    assert not list(job.out.glob("box/*"))
