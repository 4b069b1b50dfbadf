"""Makes a job's own system calls fail, by preloading faults.c, and ends its own processes."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from harness import wait_until

CHANGES = "create pwrite sync rename link unlink mkdir"


def preload(job, name):
    """The variables that load NAME.c into a command."""
    library = job.folder.parent / f"{name}.so"
    if not library.exists():
        source = Path(__file__).with_name(f"{name}.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    # LD_PRELOAD cannot hold a path with a space in it, as the build's may be.
    return {
        "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library.name}",
        "LD_LIBRARY_PATH": ":".join(
            filter(None, [str(library.parent), os.environ.get("LD_LIBRARY_PATH")])
        ),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }


class Fault:
    """While it is on, `calls` on paths that contain `path` have `effect`.

    An effect is an errno; "short", for half a write; "forget", for a sync that fails and damages
    the file; "crash"; "slow", by 3 s; or "stall", until the fault is off. With `once`, only a
    process's first call on each path has it, and the job's first `after` calls never do.
    """

    def __init__(self, job, calls, effect, path=None, program="", once=False, after=0, on=True):
        self.switch, self.seen, self.hit = (
            job.folder / f"fault.{n}" for n in ("on", "seen", "hit")
        )
        for count in self.seen, self.hit:
            count.write_text("")
        self.turn(on)
        variables = preload(job, "faults") | {
            "FAULT_CALLS": f" {calls} ",
            "FAULT_EFFECT": effect,
            "FAULT_PATH": job.out if path is None else path,
            "FAULT_PROGRAM": program,
            "FAULT_ONCE": "1" if once else "",
            "FAULT_AFTER": after,
            "FAULT_SWITCH": self.switch,
            "FAULT_SEEN": self.seen,
            "FAULT_HITS": self.hit,
        }
        self.env = ["env", *(f"{name}={value}" for name, value in variables.items())]

    def turn(self, on):
        self.switch.touch() if on else self.switch.unlink(missing_ok=True)

    def calls(self):
        return self.seen.stat().st_size

    def hits(self):
        return self.hit.stat().st_size

    def await_hit(self):
        wait_until(self.hits, "the fault")


def kill_points(calls, default):
    """Evenly spaced among a job's calls. $DS_KILLS sets how many."""
    count = int(os.environ.get("DS_KILLS", default))
    return sorted({calls * (2 * i + 1) // (2 * count) for i in range(count)})


def is_alive(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    return False


def await_end(pids):
    wait_until(lambda: not any(map(is_alive, pids)), "the job's processes to end")


def send(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def processes(job):
    """The command that the job spawned, and all that descends from it."""
    found = [job.process.pid]
    for pid in found:
        with suppress(FileNotFoundError, ProcessLookupError):
            for file in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(FileNotFoundError, ProcessLookupError):
                    found += map(int, file.read_text().split())
    return found


def kill_job(job):
    """Stops them all first, so that none outlives another or starts one more."""
    stopped = set()
    while running := set(processes(job)) - stopped:
        send(running, signal.SIGSTOP)
        stopped |= running
    send(stopped, signal.SIGKILL)
    job.process.wait()
    await_end(stopped)
