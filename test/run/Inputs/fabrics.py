"""Ways to give a command another libfabric, or another host."""

import os
import subprocess

BUILD = os.environ["DS_TEST_BUILD"]
SYSTEM = ["env", "-u", "LD_LIBRARY_PATH"]
VERSION_2 = ["env", f"LD_LIBRARY_PATH={BUILD}/libfabric2/only"]
FAR = ["ip", "netns", "exec", "far"]


def strict(demands):
    """See test/fabric/StrictFabric.cpp."""
    return ["env", f"LD_LIBRARY_PATH={BUILD}/test/fabric", f"STRICT_FABRIC={demands}"]


def join_hosts():
    """Makes the host FAR. Call it only in network and mount namespaces of the test's own."""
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
