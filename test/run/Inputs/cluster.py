"""A real Slurm, whose nodes are network namespaces on a bridge.

Start it only in network, mount, UTS and process namespaces of the test's own. Nothing outside can
then reach it, which is why it needs no authentication, and its daemons end with the test.
"""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from harness import wait_until
from installed import SOURCE

NODES = ["n1", "n2", "n3", "n4"]
FOLDER = Path("/run/cluster")
CONFIGURATION = f"""
ClusterName=test
SlurmctldHost=head
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MailProg=/bin/true
KillWait=2
StateSaveLocation={FOLDER}/head
SlurmctldPidFile={FOLDER}/head.pid
SlurmdSpoolDir={FOLDER}/%n
TmpFS={FOLDER}/%n
SlurmdPidFile={FOLDER}/%n.pid
GresTypes=card
NodeName={",".join(NODES)} CPUs=4 RealMemory=8192 Gres=card:2
PartitionName=all Nodes=ALL Default=YES
"""


def shell(script):
    return subprocess.check_output(["sh", "-ec", script], text=True)


def start():
    assert os.getpid() == 1, "not in namespaces of its own"
    shell(f"""for own in /run /dev/shm /sys/fs/cgroup; do mount -t tmpfs tmpfs $own; done
        mkdir {FOLDER}
        hostname head
        ip link set lo up
        ip link add switch up type bridge
        ip address add 192.0.2.100/24 dev switch""")
    hosts = "127.0.0.1 localhost\n192.0.2.100 head\n"
    hosts += "".join(f"192.0.2.{node[1:]} {node}\n" for node in NODES)
    for name, text in ("hosts", hosts), ("nsswitch.conf", "hosts: files\n"):
        (FOLDER / name).write_text(text)
        shell(f"mount --bind {FOLDER / name} /etc/{name}")
    (FOLDER / "slurm.conf").write_text(CONFIGURATION)
    (FOLDER / "gres.conf").write_text("Name=card Count=2 Flags=CountOnly\n")
    # None is used, but slurmd would not start without knowing their version.
    (FOLDER / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    os.environ.update(SLURM_CONF=str(FOLDER / "slurm.conf"), OMPI_MCA_btl="self,vader,tcp")
    os.environ.pop("OMPI_MCA_oob_tcp_if_include", None)
    os.environ["PATH"] += ":/usr/sbin"
    os.environ.setdefault("SLURM_MPI_TYPE", "pmix")

    shell(f"slurmctld -L {FOLDER}/head.log")
    for node in NODES:
        shell(f"""mkdir {FOLDER}/{node}
            ip netns add {node}
            ip link add {node} up master switch type veth peer name eth0 netns {node}
            ip -n {node} address add 192.0.2.{node[1:]}/24 dev eth0
            for link in lo eth0; do ip -n {node} link set $link up; done
            nsenter --net=/run/netns/{node} unshare --uts sh -ec \\
              'hostname {node}; slurmd -L {FOLDER}/{node}.log'""")
    wait_until(lambda: shell("sinfo -hN -o %t").split() == ["idle"] * len(NODES), "the nodes")


def submit(job, example, *command, options=()):
    """Returns the job's id."""
    # A test that has failed leaves its job.
    shell("scancel --partition=all")
    for file in (SOURCE / "examples/slurm").iterdir():
        if not (job.folder / file.name).exists():
            shutil.copy(file, job.folder)
    (job.folder / "output.txt").touch()
    words = ["--parsable", "--output=output.txt", *options, f"{example}.sbatch", *command]
    return job.command("sbatch", *words).strip()


def finish(job, number, status=0):
    """Returns what the job printed."""
    try:
        wait_until(lambda: number not in shell("squeue -h -o %i").split(), "the job")
        assert f" ExitCode={status}:0" in shell(f"scontrol show job {number}")
    except AssertionError:
        print(job.output())
        raise
    return job.output()


def processes(program):
    """Each as its node and its id."""
    found = []
    for node in NODES:
        for pid in shell(f"ip netns pids {node}").split():
            with suppress(FileNotFoundError, ProcessLookupError):
                if Path(os.readlink(f"/proc/{pid}/exe")).name == program:
                    found.append((node, int(pid)))
    return found
