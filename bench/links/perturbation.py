"""What pulls cost an application's all-to-all on a shared link. See docs/scheduling.md.

scripts/bench runs this in namespaces of its own, in which it makes a host for each rank.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py  # type: ignore[import-untyped, import-not-found, unused-ignore]
import numpy as np

ROUTER = "192.0.2.254"
STEPS = 6
WARM_UP_STEPS = 2
STEP_BYTES = 72_000_000
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PMIX_MCA_ptl_base_remote_connections": "1",
    "PMIX_MCA_ptl_base_if_include": "nic",
    "OMPI_MCA_btl": "tcp,self",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


@dataclass
class Case:
    name: str
    schedule: list[str] | None
    """None for no output at all."""
    hints: str = "hints"
    phases: str = "regular"


@dataclass
class Result:
    exchange_ms: float
    stored_after_s: list[float]
    late_steps: int


CASES = [
    Case("no output", None),
    Case("gentle", ["gentle"], "none"),
    Case("CD", ["drain"]),
    Case("Con_1", ["concurrency=1"]),
    Case("Con_4", ["concurrency=4"]),
    Case("PA", ["phase"]),
    Case("PA_Con_1", ["phase", "concurrency=1"]),
    Case("PA_Con_4", ["phase", "concurrency=4"]),
    Case("PA, from PMPI", ["phase"], "none"),
    Case("adaptive", ["adaptive"], "none"),
    Case("irregular: no output", None, phases="irregular"),
    Case("irregular: gentle", ["gentle"], "none", "irregular"),
    Case("irregular: CD", ["drain"], phases="irregular"),
    Case("irregular: PA", ["phase"], phases="irregular"),
    Case("irregular: adaptive", ["adaptive"], "none", "irregular"),
]


def make_hosts(ranks: int, congestion: str) -> None:
    """All that the ranks send, to each other or to the stager, joins one queue of 1 Gbit/s.

    The queue is in a router. On a bridge a packet would still count against its socket, and
    Linux would keep the queue short as no real sender can.
    """
    lines = [
        "mkdir -p /run/netns && mount -t tmpfs tmpfs /run/netns",
        "ip netns add router && ip netns attach stager $$",
        "ip netns exec router sh -c 'echo 1 > /proc/sys/net/ipv4/ip_forward'",
        "ip -n router link add shared up type ifb",
        "tc -n router qdisc add dev shared root tbf rate 1gbit burst 128kb latency 100ms",
        *(f"ip netns add host{rank}" for rank in range(ranks)),
    ]
    for host, number in {"stager": 200, **{f"host{i}": i + 1 for i in range(ranks)}}.items():
        address, port = f"192.0.2.{number}", f"port{number}"
        lines += [
            f"ip -n router link add {port} up type veth peer name nic netns {host}",
            f"ip -n router address add {ROUTER} peer {address} dev {port}",
            f"ip -n {host} address add {address}/24 dev nic noprefixroute",
            f"ip -n {host} link set lo up && ip -n {host} link set nic up",
            f"ip -n {host} route add 192.0.2.0/24 via {ROUTER} dev nic onlink congctl {congestion}",
            f"tc -n router qdisc add dev {port} clsact",
            f"tc -n router filter add dev {port} egress protocol ip u32 match ip src 192.0.2.0/25"
            " action mirred egress redirect dev shared",
        ]
    subprocess.run(["sh", "-ec", "\n".join(lines)], check=True)


def measure(build: Path, case: Case, ranks: int) -> Result:
    settings = "tap.method = 'null'"
    if case.schedule is not None:
        settings = f"sync = false\n[staging]\ninterface = 'nic'\nschedule = {case.schedule}"
    preload = [f"LD_PRELOAD={build}/lib/libds-phases.so"] if "PMPI" in case.name else []
    on_own_host = ["sh", "-c", 'exec ip netns exec "host$OMPI_COMM_WORLD_RANK" "$@"', "sh"]
    application = [f"{build}/bin/bench-links", case.hints, case.phases, str(STEP_BYTES)]
    with tempfile.TemporaryDirectory(dir=build) as folder:
        Path(folder, "ds.toml").write_text(settings)
        launch = [f"{build}/bin/ds", "run", "--", "mpiexec", "-n", str(ranks), *on_own_host]
        printed = subprocess.check_output(
            [*launch, "env", *preload, *application],
            cwd=folder,
            env=os.environ | ENVIRONMENT,
            text=True,
            timeout=120,
        )
        stored = []
        for step in range(STEPS if case.schedule else 0):
            path = Path(folder, f"out/atoms/step-{step:08}.h5")
            stored.append(path.stat().st_ctime)
            with h5py.File(path) as file:
                if not np.array_equal(file["n"], np.arange(STEP_BYTES // 8) + step):
                    sys.exit(f"step {step} of {case.name} is wrong")
    outputs = [float(time) for time in re.findall(r"^output (\S+)$", printed, re.MULTILINE)]
    counted = range(WARM_UP_STEPS, len(stored))
    return Result(
        float(re.findall(r"^exchange (\S+)$", printed, re.MULTILINE)[0]),
        [stored[step] - outputs[step] for step in counted],
        sum(stored[step] > outputs[step + 1] for step in counted),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match it")
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--congestion", default="cubic", help="TCP's congestion control")
    options = parser.parse_args()
    if Path("/proc/net/route").read_text().count("\n") > 1:
        sys.exit("run this through scripts/bench, which gives it a network of its own")
    make_hosts(options.ranks, options.congestion)
    cases = [case for case in CASES if re.search(options.pattern, case.name)]
    print("| schedule | all-to-all, ms | ratio to no output | stored after, s | late steps |")
    print("| --- | --- | --- | --- | --- |")
    alone = 0.0
    for case in CASES:
        if case in cases or (case.schedule is None and case.phases in [c.phases for c in cases]):
            result = measure(options.build.resolve(), case, options.ranks)
            time = result.exchange_ms
            alone = alone if case.schedule else time
            steps = "|"
            if case.schedule:
                steps = f"{np.mean(result.stored_after_s):.2f} | {result.late_steps}"
            print(f"| {case.name} | {time:.2f} | {time / alone:.2f} | {steps} |", flush=True)


if __name__ == "__main__":
    main()
