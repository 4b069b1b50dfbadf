# Kills ranks, stagers or everything at random moments, restarts from the newest checkpoint, and
# compares every dataset with those of a job that was left alone.
# $DS_CAMPAIGN is a range of seeds, such as 0:300.

import os
import random
import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
from adios2_programs import MPI_SETTINGS, PLUGIN, PREFIX, program, write_xml
from faults import kill_job, processes, send
from harness import TAILS, assert_fields, assert_tails, in_box, mpi, wait_until
from restartable import states

pytestmark = pytest.mark.needs("adios2", "lammps")

SEEDS = range(*map(int, os.environ.get("DS_CAMPAIGN", "0:8").split(":")))
MODEL = Path(__file__).with_name("Inputs") / "restartable.py"
undisturbed = {}

# Its params depend on all earlier steps, and on no order of sums.
DRIFT = """
input { double x[3]; }
param double cut = 0.5;
feature moments m;
record { observe(m, input.x[0]); if (input.x[0] > cut) emit(); }
specialize { cut = previous(m, 2).count > 0 ? (cut + previous(m, 2).max - m.min) / 3 : 0.25; }
"""


class Model:
    """Our own API, with two streams. Commands come at step 8, before any fault."""

    steps = 24
    services = f"""
        [service.checkpoint]
        input = "checkpoint"
        keep_last = 1
        [service.box]
        input = "particles"
        operators = ["std:box"]
        params = {{ lo = [0, 0, 0], hi = [0.5, 0.5, 0.5] }}
        [service.drift]
        input = "particles"
        operators = ["drift.ds"]
        every = 3
        lag = 2
        [service.staged]
        input = "box"
        operators = ["drift.ds"]
        every = 2
        {TAILS.replace("atoms", "particles")}
    """

    def __init__(self, job, method):
        self.job, self.method = job, method

    def command(self, ranks):
        return [sys.executable, str(MODEL), str(ranks), str(self.steps)]

    def steer(self):
        self.job.await_ranks("steer", 1)
        if self.method == "staging":
            self.job.command("ds", "set", "out", "tails", "fraction=0.1")
            self.job.command("ds", "push", "out", "box", "std:box", "-D", "hi=[0.7, 0.7, 0.7]")
        self.job.release("steer")

    def is_rank(self, pid):
        return (self.job.folder / f"pid.{pid}").exists()

    def check(self):
        """Against NumPy, so that the two jobs cannot be wrong alike."""
        steps = list(states(self.steps))
        for step, fields in enumerate(steps):
            hi = 0.7 if step >= 8 and self.method == "staging" else 0.5
            assert_fields(self.job.step("box", step), in_box(fields, hi=hi))
        assert_tails([self.job.step("tails", step) for step in range(8)], steps[:8], 0.05)
        assert_fields(self.job.step("checkpoint", 20), steps[20])


class Foreign(Model):
    """A program that knows nothing of us, and has one stream."""

    name = ""

    def steer(self):
        pass

    def is_rank(self, pid):
        with suppress(OSError):
            return Path(os.readlink(f"/proc/{pid}/exe")).name == self.name


class Adios2(Foreign):
    name = "app-cpp"
    services = """
        [service.checkpoint]
        input = "sim"
        every = 5
        keep_last = 2
        [service.drift]
        input = "sim"
        operators = ["drift.ds"]
        every = 2
        lag = 1
        [service.staged]
        input = "drift"
        sort = "id"
        every = 3
    """

    def command(self, ranks):
        write_xml(self.job, "plugin", PLUGIN)
        newest = "import dataservices as d; s = d.Reader('out', 'checkpoint').newest();"
        newest += "print(s.number + 1 if s else 0)"
        app = [PREFIX / "bin/mpiexec", "-n", ranks, program(self.job.folder.parent, "cpp"), "march"]
        first = shlex.join([sys.executable, "-c", newest])
        ours = " ".join(f"{name}={value}" for name, value in MPI_SETTINGS.items())
        return ["sh", "-c", f"{ours} FIRST=$({first}) END=24 exec {shlex.join(map(str, app))}"]

    def check(self):
        ids = np.arange(1200)
        x = (ids[:, None] * [3, 5, 7] + 20 * 11) % 101 / 101
        assert_fields(self.job.step("checkpoint", 20), {"id": ids, "x": x})


class Lammps(Foreign):
    """Atoms in free flight, whose paths do not depend on how the ranks share them."""

    name = "ds-lammps"
    services = f"""
        [service.sorted]
        input = "atoms"
        sort = "id"
        every = 2
        [service.fastest]
        input = "tails"
        sort = "id"
        [service.last]
        input = "sorted"
        keep_last = 2
        {TAILS}
    """
    script = """
        if "${from} > 0" then "read_restart rs.${from}" "jump SELF more"
        processors 1 1 *
        boundary f f f
        lattice sc 1
        region cell block -20 28 -20 28 -20 28
        region cloud block 0 7 0 7 0 7
        create_box 1 cell
        create_atoms 1 region cloud
        mass * 1
        variable v atom sin(x+8.1*y+64.3*z)
        variable w atom cos(3*x+y*z)
        velocity all set v_v v_w v_v units box
        timestep 0.002
        fix motion all nve
        run 30 post no every 10 "shell sleep 0.025" "print '' append ticks screen no"
        reset_timestep 0
        label more
        fix motion all nve
        neighbor 3 nsq
        restart 40 rs.*
        run 200 upto post no every 10 "shell sleep 0.025" "print '' append ticks screen no"
    """

    def command(self, ranks):
        (self.job.folder / "in.test").write_text(self.script)
        # A kill can cut a restart file short.
        whole = "grep -ac 'LammpS RestartT' /dev/null rs.* 2>&- | sed -n 's/rs.//; s/:2$//p'"
        lammps = "ds-lammps --every 10 -in in.test -log none -screen none"
        newest = f"from=$({whole} | sort -n | tail -1)"
        launcher = " ".join(mpi(ranks))
        return ["sh", "-c", f"{newest}; exec {launcher} {lammps} -var from ${{from:-0}}"]

    def check(self):
        files = [h5py.File(path) for path in sorted(self.job.out.glob("tails/*.h5"))]
        expected = [*range(0, 31, 10), *range(0, 201, 10)]
        assert [file.attrs["timestep"] for file in files] == expected


def contents(job, application):
    """All that does not depend on the number of ranks."""
    found = {}
    for path in job.out.glob("[!.]*/*.h5"):
        with h5py.File(path) as file:
            assert file.attrs["complete"] == 1, path
            names = [name for name in file if name != "ds"]
            file["ds/operators"].visit(lambda name, to=names: to.append(f"ds/operators/{name}"))
            # LAMMPS's atoms are in the order in which the ranks hold them.
            order = np.argsort(file["id"]) if isinstance(application, Lammps) else ...
            for name in names:
                item = file[name]
                if isinstance(item, h5py.Dataset) and not name.endswith(
                    ("sum", "mean", "variance")
                ):
                    value = np.asarray(item[()])[... if "/" in name else order]
                    key = path.parent.name, path.name, name
                    found[key] = value.tolist() if value.dtype.hasobject else value.tobytes()
            found[path.parent.name, path.name, "version"] = file["ds"].attrs["version"]
    return found


def leave_alone(job, kind, method):
    if (kind, method) not in undisturbed:
        alone = job.another("alone")
        application = kind(alone, method)
        alone.configure(f"tap.method = '{method}'\n" + kind.services, drift=DRIFT)
        alone.spawn("ds", "run", "--", *application.command(2))
        application.steer()
        alone.finish()
        application.check()
        undisturbed[kind, method] = contents(alone, application)
    return undisturbed[kind, method]


class Saboteur:
    def __init__(self, application, dice):
        self.application, self.job, self.dice = application, application.job, dice

    def ranks(self):
        return [pid for pid in processes(self.job) if self.application.is_rank(pid)]

    def await_moment(self):
        """Anywhere from a launch's first breath to the end of its job."""
        wait_until(lambda: self.ranks() or self.job.process.poll() is not None, "a rank")
        ticks = self.job.folder / "ticks"  # It grows by a byte with each step.
        ticks.touch()
        due = ticks.stat().st_size + self.dice.choice([0, *range(12)])
        wait_until(lambda: ticks.stat().st_size >= due or self.job.process.poll() is not None, due)
        time.sleep(self.dice.expovariate(1 / self.dice.choice([0.005, 0.03])))

    def kill_one(self, pids):
        send(self.dice.sample(pids, min(len(pids), 1)), signal.SIGKILL)

    def kill_a_rank(self):
        self.kill_one(self.ranks())

    def kill_a_stager(self):
        self.kill_one(self.job.descendants("ds-stager"))

    def kill_a_stager_and_a_rank(self):
        self.kill_a_stager()
        time.sleep(self.dice.expovariate(1 / 0.05))
        self.kill_a_rank()

    def kill_everything(self):
        if self.job.process.poll() is None:
            kill_job(self.job)


@pytest.mark.parametrize("seed", SEEDS)
def test_restarts_change_nothing(job, seed):
    dice = random.Random(seed)
    kind = [Model, Model, Adios2, Lammps][seed % 4]
    method = "log" if seed % 3 == 1 else "staging"
    expected = leave_alone(job, kind, method)
    application = kind(job, method)
    settings = f"""
        tap = {{ method = '{method}', buffer = '{dice.choice(["200KiB", "1GiB"])}' }}
        staging.stagers = {dice.choice([1, 1, 2])}
        staging.transport = '{dice.choice(["shm", "shm", "fabric"])}'
    """
    job.configure(settings + kind.services, drift=DRIFT)
    saboteur = Saboteur(application, dice)
    faults = [saboteur.kill_a_rank, saboteur.kill_everything] * 2
    faults += [saboteur.kill_a_stager, saboteur.kill_a_stager_and_a_rank]
    left, story = 3, []
    for number in range(10):
        # Some scripts launch the application again themselves, until it ends well.
        launches = [application.command(dice.randint(1, 3)) for _ in range(dice.choice([1, 4]))]
        script = " || ".join(map(shlex.join, launches))
        job.spawn("ds", "run", "--restart", "--", "sh", "-c", script)
        story.append(f"job of {len(launches)}:")
        if number == 0:
            application.steer()
        while left > 0 and job.process.poll() is None:
            saboteur.await_moment()
            fault = dice.choice(faults)
            story.append(f"{fault.__name__}@{(job.folder / 'ticks').stat().st_size}")
            fault()
            left -= 1
            if fault == saboteur.kill_a_rank and len(launches) == 1:
                break
        status = job.wait()
        (job.folder / f"output.{number}.txt").write_text(job.output())
        if status == 0:
            break
        if dice.random() < 0.3:
            story.append("recover")
            job.spawn("ds", "recover", "out")
            job.wait()
    print(f"seed {seed}: {kind.__name__}, {method},", *story, flush=True)
    assert status == 0
    found = contents(job, application)
    assert found.keys() == expected.keys(), sorted({k[:2] for k in found.keys() ^ expected.keys()})
    wrong = [key for key in found if found[key] != expected[key]]
    assert not wrong, sorted(wrong)
    assert not job.logs() and not list(job.out.glob("*/.draft*"))
    job.command("ds", "verify", "out")
