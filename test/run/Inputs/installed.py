"""The main job as a user has it: the MPI program in consumer/, under an installed `ds run`."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from harness import BOX, STEPS, TAILS, atoms

SOURCE = Path(__file__).resolve().parents[3]
CONSUMER = Path(__file__).with_name("consumer")
ARGUMENTS = [str(step) for step in STEPS]
# The environment as a new user has it.
CLEAN = ["env", "-u", "PYTHONPATH", "-u", "DS_TEST_BUILD", "PATH=/usr/bin:/usr/sbin:/bin:/sbin"]


def in_own_folder(test):
    """Runs a test outside the checkout and the build folder."""

    def run(job):
        with tempfile.TemporaryDirectory() as folder:
            job.folder, job.out = Path(folder), Path(folder, "out")
            test(job)

    return run


def prepare(job, ranks=2):
    """Leaves the program's project, its input and a ds.toml in the job's folder."""
    shutil.copytree(CONSUMER, job.folder / "app")
    job.configure(BOX + TAILS)
    for rank in range(ranks):
        for step in STEPS:
            fields = atoms(rank, step)
            columns = [fields["id"][:, None], fields["x"].view("i8"), fields["v"].view("i8")]
            np.hstack(columns).tofile(job.folder / f"atoms.{rank}.{step}")


def hiding(*folders):
    """What goes before a command to have it find these folders empty."""
    script = 'until [ "$1" = -- ]; do mount -t tmpfs tmpfs "$1"; shift; done; shift; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", script, "sh", *map(str, folders), "--"]


def run_main_job(job, before, ds="ds", app="built/app"):
    said = job.command(*before, ds, "run", "--", "mpiexec", "-n", "2", app, *ARGUMENTS)
    assert "warning" not in said, said
    job.assert_box_and_tails()
    shutil.rmtree(job.out)
    return said


def build_with_cmake(job, before, *options):
    job.command(*before, "cmake", "-S", "app", "-B", "built", *options)
    job.command(*before, "cmake", "--build", "built")
