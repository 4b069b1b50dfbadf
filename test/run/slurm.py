# The job scripts in examples/slurm, as they are, on a real Slurm.

import os
import shlex
import signal
import sys

import cluster
import numpy as np
import pytest
from harness import STEPS, assert_fields, in_box, wait_until, where, whole_step
from installed import ARGUMENTS, SOURCE, prepare

pytestmark = [
    pytest.mark.needs("namespaces", "slurm"),
    pytest.mark.under("unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"),
]


@pytest.fixture(scope="module", autouse=True)
def slurm():
    cluster.start()


def start(job, example, ranks, options=()):
    """Returns the job's id, once its third step is stored and its ranks are holding."""
    prepare(job, ranks)
    libraries = os.environ["DS_TEST_BUILD"] + "/lib"
    flags = f"-I{SOURCE}/runtime/tap/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"
    job.command("mpicc", "app/app.c", *flags, *os.getenv("LDFLAGS", "").split(), "-lds-tap")
    number = cluster.submit(
        job, example, "./a.out", *ARGUMENTS[:3], "hold", *ARGUMENTS[3:], options=options
    )
    wait_until(lambda: len(list(job.folder.glob("held.*"))) == ranks, "the ranks")
    job.await_step("tails", STEPS[2])
    return number


def finish(job, number, ranks):
    job.release("held")
    said = cluster.finish(job, number)
    job.assert_box_and_tails(ranks)
    return said


def nodes_of(program):
    return [node for node, _ in cluster.processes(program)]


def test_stagers_on_their_own_nodes(job):
    number = start(job, "own-nodes", 8)
    assert nodes_of("ds-stager") == ["n1", "n2"]
    assert nodes_of("a.out") == ["n3"] * 4 + ["n4"] * 4
    said = finish(job, number, 8)
    assert "over libfabric" in said and "warning" not in said, said


def test_a_stager_on_each_node(job):
    # As with GPUs, which the stagers must leave to the application.
    number = start(job, "per-node", 6, ["--gres=card:2"])
    assert nodes_of("ds-stager") == ["n1", "n2"]
    assert nodes_of("a.out") == ["n1"] * 3 + ["n2"] * 3
    said = finish(job, number, 6)
    assert "over libfabric" not in said and "warning" not in said, said


def test_a_stager_on_each_node_with_no_launcher_named(job):
    (job.folder / "plain.sbatch").write_text(
        '#!/bin/sh\n#SBATCH --nodes=2 --ntasks-per-node=4\nds run --stagers per-node -- srun "$@"\n'
    )
    number = start(job, "plain", 8)
    assert nodes_of("ds-stager") == ["n1", "n2"]
    assert "over libfabric" not in finish(job, number, 8)


def test_workers_through_srun(job):
    number = start(job, "pipeline", 8)
    assert nodes_of("ds-stager") == ["n1"]
    wait_until(lambda: nodes_of("ds-stage-worker") == ["n2"] * 4, "the workers")
    said = finish(job, number, 8)
    assert "warning" not in said, said
    for step in STEPS:
        box = in_box(whole_step(step, 8))
        assert_fields(job.step("corner", step), in_box(box, hi=0.25))
        assert_fields(job.step("by_x", step), where(box, np.argsort(box["x"][:, 0])))


def test_lost_stagers_are_started_again(job):
    number = start(job, "per-node", 6)
    before = cluster.processes("ds-stager")
    os.kill(before[1][1], signal.SIGKILL)
    wait_until(lambda: len(set(cluster.processes("ds-stager")) - set(before)) == 2, "new stagers")
    assert "the staging area is starting again" in finish(job, number, 6)


def test_the_signal_before_the_time_limit_spares_the_stagers(job):
    number = start(job, "own-nodes", 8)
    job.command("scancel", "--signal=TERM", number)
    said = cluster.finish(job, number, status=128 + signal.SIGTERM)
    assert "the stager ended" not in said, said
    for step in STEPS[:3]:
        assert_fields(job.step("box", step), in_box(whole_step(step, 8)))


@pytest.mark.parametrize(("stagers", "nodes"), [("per-node", ["n1", "n2"]), ("2", ["n1", "n1"])])
def test_srun_in_place_of_mpiexec(job, stagers, nodes):
    (job.folder / "plain.sbatch").write_text(
        "#!/bin/sh\n#SBATCH --nodes=2 --ntasks-per-node=4\n"
        f'DS_MPIEXEC=srun ds run --stagers {stagers} -- srun "$@"\n'
    )
    number = start(job, "plain", 8)
    assert len(nodes_of("ds-stager")) == 2 and len(set(nodes_of("ds-stager"))) == len(set(nodes))
    finish(job, number, 8)


TYPED = """ds run -- "$0" -c 'import dataservices as ds
with ds.Tap() as tap: tap.open("atoms").write(0, {"x": [1.0]})'
ds recover out; echo "ended with $?"
"""


def test_commands_that_are_typed_into_a_steps_shell_work_alone(job):
    cluster.shell("scancel --partition=all")
    # As with a real shell, the tasks that have no terminal end at once.
    typed = "[ -t 0 ] || exit 0\n" + TYPED
    command = shlex.join(["srun", "-n", "4", "--pty", "sh", "-c", typed, sys.executable])
    assert "ended with 0" in job.command("script", "-qec", command, "/dev/null")
    assert job.step("atoms", 0)["x"][...].tolist() == [1.0]


def test_doctor_between_two_steps(job):
    (job.folder / "doctor.sbatch").write_text(
        "#!/bin/sh\n#SBATCH --nodes=4 --ntasks-per-node=4\n"
        "ds run -c own-nodes.toml -- srun --relative=2 -N 1 -n 1 ds doctor out\n"
    )
    assert "it read a sample over" in cluster.finish(job, cluster.submit(job, "doctor"))
