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

STEPS = 6
STEP_BYTES = 72_000_000
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PMIX_MCA_ptl_base_remote_connections": "1",
    "PMIX_MCA_ptl_base_if_include": "switch",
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


CASES = [
    Case("no output", None),
    Case("CD", ["drain"]),
    Case("Con_1", ["concurrency=1"]),
    Case("Con_4", ["concurrency=4"]),
    Case("PA", ["phase"]),
    Case("PA_Con_1", ["phase", "concurrency=1"]),
    Case("PA_Con_4", ["phase", "concurrency=4"]),
    Case("PA, from PMPI", ["phase"], "none"),
    Case("adaptive", ["adaptive"], "none"),
    Case("irregular: no output", None, phases="irregular"),
    Case("irregular: CD", ["drain"], phases="irregular"),
    Case("irregular: PA", ["phase"], phases="irregular"),
    Case("irregular: adaptive", ["adaptive"], "none", "irregular"),
]


def make_hosts(ranks: int) -> None:
    """Each host has its share of 1 Gbit/s for all that it sends, to ranks or to the stager."""
    lines = [
        "mkdir -p /run/netns && mount -t tmpfs tmpfs /run/netns",
        "ip link set lo up && ip link add switch type bridge",
        "ip address add 192.0.2.1/24 dev switch && ip link set switch up",
    ]
    for rank in range(ranks):
        lines += [
            f"ip netns add host{rank}",
            f"ip link add port{rank} type veth peer name nic netns host{rank}",
            f"ip link set port{rank} master switch up",
            f"ip -n host{rank} address add 192.0.2.{rank + 2}/24 dev nic",
            f"ip -n host{rank} link set lo up && ip -n host{rank} link set nic up",
            f"tc -n host{rank} qdisc add dev nic root tbf rate {1000 // ranks}mbit"
            " burst 128kb latency 100ms",
        ]
    subprocess.run(["sh", "-ec", "\n".join(lines)], check=True)


def measure(build: Path, case: Case, ranks: int) -> tuple[float, int]:
    settings = "tap.method = 'null'"
    if case.schedule is not None:
        settings = f"sync = false\n[staging]\ninterface = 'switch'\nschedule = {case.schedule}"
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
        for step in range(STEPS if case.schedule else 0):
            with h5py.File(f"{folder}/out/atoms/step-{step:08}.h5") as file:
                if not np.array_equal(file["n"], np.arange(STEP_BYTES // 8) + step):
                    sys.exit(f"step {step} of {case.name} is wrong")
    time, late = re.findall(r"^result (\S+) (\d+)$", printed, re.MULTILINE)[0]
    return float(time), int(late) if case.schedule else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match it")
    parser.add_argument("--ranks", type=int, default=2)
    options = parser.parse_args()
    if Path("/proc/net/route").read_text().count("\n") > 1:
        sys.exit("run this through scripts/bench, which gives it a network of its own")
    make_hosts(options.ranks)
    cases = [case for case in CASES if re.search(options.pattern, case.name)]
    print("| schedule | all-to-all, ms | ratio to no output | late steps |")
    print("| --- | --- | --- | --- |")
    alone = 0.0
    for case in CASES:
        if case in cases or (case.schedule is None and case.phases in [c.phases for c in cases]):
            time, late = measure(options.build.resolve(), case, options.ranks)
            alone = alone if case.schedule else time
            print(f"| {case.name} | {time:.2f} | {time / alone:.2f} | {late} |", flush=True)


if __name__ == "__main__":
    main()
