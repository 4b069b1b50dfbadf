"""Archives output folders as a release writes them, its headers and two stages, for formats.py.

Run it once for a release, as root, in a checkout of that release that has been built:

    python3 freeze.py BUILD ARCHIVES

It works in namespaces of its own, so the folders hold no name or path of the machine.
"""

import os
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).absolute().parents[1]))

from faults import Fault, kill_job, send
from frozen import write_step
from harness import Job, wait_until

SERVICES = (Path(__file__).parent / "ds.toml").read_text().replace('tap.method = "log"', "")
WHOLE = "[service.atoms]\ninput = 'atoms'\n"
LOG = "tap.method = 'log'\n"
STORAGE = """
[service.zstd]
input = "atoms"
compression = "zstd"

[service.vtk]
input = "atoms"
vtkhdf = true

[service.indexed]
input = "atoms"
index = "v"
"""
STAGES = """
[service.all]
input = "atoms"
store = false

[service.sorted]
input = "all"
sort = { by = ["id"], descending = true }

[service.ids]
input = "sorted"
keep = ["id"]
"""
ANONYMOUS = """
mount -t tmpfs none /srv && hostname node1 && ip link set lo up &&
mkdir /srv/ds && mount --bind "$0" /srv/ds &&
echo 00000000-0000-0000-0000-000000000000 > /srv/boot_id &&
mount --bind /srv/boot_id /proc/sys/kernel/random/boot_id && exec "$@"
"""


def act(tap):
    """Writes each number in $SCRIPT as a step, and waits for the job at each other word."""
    for word in os.environ["SCRIPT"].split():
        if word.isdigit():
            write_step(tap, int(word), int(os.environ["SHIFT"]))
        elif word == "flush":
            tap.flush()
        else:
            tap.meet(word)


def application(job, script, shift=0):
    return ["env", f"SCRIPT={script}", f"SHIFT={shift}", *job.application(act)]


def steps(job):
    job.configure(SERVICES + STORAGE)
    job.command("ds", "run", "--", *application(job, "0 7"))


def parts(job):
    job.configure("staging = { stagers = 2, files = 'per-stager' }\n" + SERVICES)
    job.command("ds", "run", "--", *application(job, "0 7"))


def logs_of_no_run(job):
    job.configure(SERVICES)
    job.command(*application(job, "0 7"))


def logs_of_a_run(job):
    job.configure(LOG + SERVICES)
    job.spawn("ds", "run", "--", *application(job, "0 7 flush end"))
    job.await_ranks("end")
    kill_job(job)


def killed(job):
    """Step 7 is filtered in the taps, by a pushed service too, and step 14 is logged raw."""
    job.configure("staging.relaunches = 0\n" + SERVICES)
    job.spawn("ds", "run", "--", *application(job, "0 flush push 7 lose flush 14 flush end"))
    job.await_ranks("push")
    job.await_step("tails", 0)
    job.command("ds", "push", "out", "pushed", "std:id_range", "-D", "first=1", "-D", "last=101")
    stager = [job.descendant("ds-stager")]
    send(stager, signal.SIGSTOP)
    job.release("push")
    job.await_ranks("lose")
    send(stager, signal.SIGKILL)
    job.release("lose")
    job.await_ranks("end")
    kill_job(job)


def owed(job):
    job.configure(STAGES)
    job.spawn("ds", "run", "--", *application(job, "0 flush offline 7"))
    job.await_ranks("offline")
    job.await_step("ids", 0)
    job.command("ds", "scale", "out", "sorted", "0")
    job.release("offline")
    job.finish()


def restarted(job):
    job.configure(WHOLE)
    job.command("ds", "run", "--", *application(job, "0 7 14 21"))
    job.command("ds", "run", "--restart", "--", *application(job, "14 15", shift=100))


def restart_killed(job):
    """It has noted that it takes over from step 14, and has set nothing aside yet."""
    job.configure(WHOLE)
    job.command("ds", "run", "--", *application(job, "0 7 14 21"))
    job.configure(LOG + WHOLE)
    fault = Fault(job, "rename", "stall", path=job.path("atoms", 21))
    job.spawn(*fault.env, "ds", "run", "--restart", "--", *application(job, "14 15", shift=100))
    wait_until(fault.hits, "the restart")
    kill_job(job)


def freeze(archives):
    archives.mkdir()
    with tarfile.open(archives / "sources.tar.xz", "w:xz") as archive:
        for header in sorted(Path().glob("runtime/*/include/ds/*")):
            archive.add(header, f"ds/{header.name}")
        for source in "plugin.c", "program.c":
            archive.add(f"test/run/Inputs/{source}", source)
    makers = steps, parts, logs_of_no_run, logs_of_a_run, killed, owed, restarted, restart_killed
    for make in makers:
        job = Job(Path("/srv") / make.__name__, os.path.abspath(__file__))
        job.folder.mkdir()
        make(job)
        with tarfile.open(archives / f"{make.__name__}.tar.xz", "w:xz") as archive:
            archive.add(job.out, ".")


if __name__ == "__main__":
    build, archives = (Path(word).absolute() for word in sys.argv[1:])
    if "DS_TEST_BUILD" in os.environ:
        sys.exit(freeze(archives))
    variables = {
        "PATH": "/srv/ds/bin:/usr/sbin:/usr/bin",
        "DS_TEST_BUILD": "/srv/ds",
        "PYTHONDONTWRITEBYTECODE": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }
    unshare = ["unshare", "--mount", "--uts", "--net", "sh", "-c", ANONYMOUS, build]
    sys.exit(subprocess.call([*unshare, sys.executable, *sys.argv], env=variables))
