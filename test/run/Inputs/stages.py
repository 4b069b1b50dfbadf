"""What the tests of pipelines share."""

import json
import os
import subprocess
from pathlib import Path

from harness import STEPS, assert_fields, atoms, whole_step

HERE = Path(__file__).parent
ALL = '[service.all]\ninput = "atoms"\n'


def build(job, name, source, *command):
    """Compiles once for all of a file's tests, and returns the path from ds.toml."""
    target = job.folder.parent / name
    if not target.exists():
        headers = [f"-I{path}" for path in HERE.parents[2].glob("runtime/*/include")]
        compiler, *options = command
        subprocess.run([compiler, "-o", target, HERE / source, *headers, *options], check=True)
    return f"../{name}"


def plugin(job, name, source, keys="", mpi=False, **options):
    """A service that runs plugin.c, which adds a field of the service's name."""
    compiler = ["mpicc", "-DWITH_MPI"] if mpi else ["cc"]
    path = build(job, f"{compiler[0]}.so", "plugin.c", *compiler, "-shared", "-fPIC")
    given = ", ".join(f"{k} = {json.dumps(v)}" for k, v in {"name": name, **options}.items())
    text = f'[service.{name}]\ninput = "{source}"\nplugin = "{path}"\noptions = {{ {given} }}\n'
    return text + "mpi = true\n" * mpi + keys + "\n"


def program(job):
    lib = os.environ["DS_TEST_BUILD"] + "/lib"
    links = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lds-read", "-lds-tap"]
    return build(job, "program", "program.c", "cc", *links)


def write_and_wait(tap):
    for step in STEPS:
        tap.write(step, atoms(tap.rank, step))
    tap.meet("written")


def scaled(step, **factors):
    fields = whole_step(step)
    return fields | {name: factor * fields["x"][:, 0] for name, factor in factors.items()}


def assert_steps(job, service, expected, steps=STEPS):
    assert sorted(job.out.glob(f"{service}/step-*.h5")) == [job.path(service, s) for s in steps]
    for step in steps:
        assert_fields(job.step(service, step), expected(step))


def tries(job, service, step):
    """The processes that have begun this step."""
    file = job.folder / f"{service}.{step}.tries"
    return list(map(int, file.read_text().split())) if file.exists() else []


def ledger(job, kind):
    (file,) = job.out.glob(".ds/runs/*/stages/ledger.jsonl")
    lines = map(json.loads, file.read_text().split("\n")[:-1])
    return [line for line in lines if line["kind"] == kind]


def status(job):
    """The manager's last word, with its stages by name."""
    pipeline = json.loads(job.command("ds", "status", "out", "--json"))["pipeline"]
    return pipeline | {"stages": {stage["name"]: stage for stage in pipeline["stages"]}}


def marks(job):
    return {
        (file.parent.name, int(file.stem[5:])): json.loads(file.read_text())["owed"]
        for file in job.out.glob("*/*.owed")
    }
