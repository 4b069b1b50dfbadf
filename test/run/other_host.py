# Ranks on another host: a network namespace joined to the stager's by a veth.
# The test runs in namespaces of its own, which end with it.
# REQUIRES: namespaces
# RUN: unshare --net --mount %python %s %t

import subprocess

from harness import BOX, TAILS, cases, main, write_steps

FAR = ["ip", "netns", "exec", "far"]


def join_hosts():
    subprocess.run(
        """mkdir -p /run/netns && mount -t tmpfs tmpfs /run/netns
        ip netns add far
        ip link add near type veth peer name far netns far
        ip address add 192.0.2.1/24 dev near
        ip -n far address add 192.0.2.2/24 dev far
        for link in lo near; do ip link set $link up; done
        for link in lo far; do ip -n far link set $link up; done""",
        shell=True,
        check=True,
    )


@cases("", "staging.interface = 'near'")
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


def list_ports(tap):
    write_steps(tap)
    tap.flush()
    subprocess.run("ss -Hltn > ports", shell=True, check=True)


@cases("shm", "fabric")
def test_a_local_job_listens_on_loopback_at_most(job, transport):
    job.configure(f"staging.transport = '{transport}'")
    job.run(list_ports, ranks=1)
    ports = [line.split()[3] for line in (job.folder / "ports").read_text().splitlines()]
    assert bool(ports) == (transport == "fabric")
    assert all(port.startswith("127.0.0.1:") for port in ports), ports


if __name__ == "__main__":
    join_hosts()
main()
