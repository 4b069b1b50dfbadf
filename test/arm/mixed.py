"""Jobs whose stagers and taps are x86-64's, AArch64's, or some of each. See scripts/emulate-arm."""
# ruff: noqa: F811 (the tests take the imported fixture)

import itertools
import json
import os
import platform
import shlex
import shutil
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import job, shared_folder  # noqa: F401
from harness import (
    BOX,
    TAILS,
    assert_fields,
    assert_tails,
    atoms,
    descendants,
    in_box,
    joined,
    wait_until,
)

X86, ARM = "x86_64", "aarch64"
BUILD = Path(os.environ["DS_TEST_BUILD"])
PROGRAMS = {X86: BUILD / "bin", ARM: BUILD / "arm64/wrapped/bin"}
PYTHONS = {X86: sys.executable, ARM: str(PROGRAMS[ARM] / "python")}

UNARY = "acos asin atan atanh cbrt cos exp exp2 expm1 log log10 log1p log2 sin sinh tan tanh"
BINARY = "atan2 hypot pow"
FUNCTIONS = [*UNARY.split(), *BINARY.split()]
CALLS = "".join(
    f"output.wide[{n}] = {name}({given}); output.narrow[{n}] = {name}f({given});\n"
    for n, name in enumerate(FUNCTIONS)
    for given in ["x, y" if name in BINARY.split() else "x"]
)
MATH = f"""
input {{ double x[3]; double v[3]; }}
output {{ double wide[{len(FUNCTIONS)}]; float narrow[{len(FUNCTIONS)}];
          double unfused; int saturated; char byte; _Float16 half; }}
feature moments m;
feature histogram h(9, -1, 1);
record {{
  double x = input.x[0], y = input.x[1];
  {CALLS}
  output.unfused = x * y + input.v[0];
  output.saturated = (int)(input.v[1] * 4e9);
  output.byte = (char)(input.v[1] * 100);
  output.half = (_Float16)input.v[2];
  observe(m, exp(input.v[0]));
  observe(h, input.v[0], x);
  if (input.x[2] < 0.7) emit();
}}"""
SERVICES = f"""{BOX}place = "tap"{TAILS}place = "tap"
[service.raw]
input = "atoms"
[service.in_tap]
input = "atoms"
operators = ["math.ds"]
place = "tap"
[service.in_stager]
input = "atoms"
operators = ["math.ds"]
place = "stager"
[service.bins]
input = "atoms"
place = "tap"
binning.by = [{{ field = "x[0]", bins = 7, lo = 0.003, hi = 0.9, scale = "log" }}]
binning.variance = ["v"]
"""


def block(rank, step):
    """One of each step's is large enough to be streamed past the cache."""
    return atoms(rank, step, 4001 if rank == step % 2 else 501)


def write_blocks(tap):
    """Writes as many steps as the file "steps" says. Until there is one, it waits after each."""
    told = Path("steps")
    for step in itertools.count():
        if told.exists() and step == int(told.read_text()):
            break
        tap.write(step, block(tap.rank, step))
        if not told.exists():
            tap.meet(f"after{step}")
    Path(f"ran.{tap.rank}").write_text(f"{platform.machine()} {os.sysconf('SC_PAGESIZE')}")


def ranks_on(job, machines):
    commands = [
        shlex.join([PYTHONS[machine], *job.application(write_blocks, only=[rank])[1:]])
        for rank, machine in enumerate(machines)
    ]
    return "sh", "-c", f"{commands[0]} & {commands[1]} && wait $!"


def assert_ran_on(job, machines, page=65536):
    for rank, machine in enumerate(machines):
        expected = f"{machine} {page if machine == ARM else 4096}"
        assert (job.folder / f"ran.{rank}").read_text() == expected


def blocks_in_tap(job, steps):
    def status():
        services = json.loads(job.command("ds", "status", "out", "--json"))["services"]
        return next(service for service in services if service["name"] == "in_tap")

    job.await_step("in_tap", steps - 1)
    wait_until(lambda: status()["steps"] == steps, "the status")
    return status()["blocks_in_tap"]


def run(job, stager, taps, setting):
    """A tap does not wait long for its kernel, so this goes on until both have run theirs."""
    job.configure(f"tap.timeout = '900s'\n{setting}{SERVICES}", math=MATH)
    job.spawn(PROGRAMS[stager] / "ds", "run", "--", *ranks_on(job, taps))
    before = 0
    for step in range(100):
        job.await_ranks(f"after{step}")
        now = blocks_in_tap(job, step + 1)
        if now - before == 2 and step > 0:
            break
        before = now
        time.sleep(step)
        job.release(f"after{step}")
    else:
        pytest.fail("a tap never ran its kernel")
    commands = [Path(f"/proc/{pid}/cmdline").read_text() for pid in descendants(job.process.pid)]
    assert any("/ds-stager.arm64\0" in command for command in commands) == (stager == ARM)
    (job.folder / "steps").write_text(str(step + 1))
    job.release(f"after{step}")
    said = job.finish()
    assert "warning" not in said and "recovered" not in said, said
    return said


def assert_math(file, fields):
    kept = fields["x"][:, 2] < 0.7
    (x, y, _), v = fields["x"][kept].T, fields["v"][kept]
    for n, name in enumerate(FUNCTIONS):
        function = getattr(
            np, {"pow": "power"}.get(name) or name.replace("a", "arc", name[0] == "a")
        )
        for field, real in ("wide", "f8"), ("narrow", "f4"):
            given = [each.astype(real).astype(np.longdouble) for each in (x, y)[: function.nin]]
            np.testing.assert_array_max_ulp(file[field][:, n], function(*given).astype(real), 1)
    assert np.array_equal(file["unfused"], x * y + v[:, 0])
    assert np.array_equal(
        file["saturated"], np.clip(v[:, 1] * 4e9, -(2**31), 2**31 - 1).astype("i4")
    )
    assert file["byte"][...].tobytes() == np.clip(v[:, 1] * 100, -128, 127).astype("i1").tobytes()
    assert np.array_equal(file["half"], v[:, 2].astype("f2"))


def assert_as_numpy(job):
    numbers = range(int((job.folder / "steps").read_text()))
    steps = [joined([block(rank, step) for rank in range(2)]) for step in numbers]
    assert_tails([job.step("tails", step) for step in numbers], steps, 0.05)
    for step, fields in enumerate(steps):
        assert_fields(job.step("raw", step), fields)
        assert_fields(job.step("box", step), in_box(fields))
        assert_math(job.step("in_tap", step), fields)
        assert_math(job.step("in_stager", step), fields)
        counts, _ = np.histogram(fields["x"][:, 0], np.geomspace(0.003, 0.9, 8))
        assert np.array_equal(job.step("bins", step)["count"], counts)


def stored_bits(job):
    """Of every field, feature and param."""
    found = {}
    for path in job.out.glob("*/*.h5"):
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            for name in names:
                is_ours = name.startswith("ds/") and not name.startswith("ds/operators/")
                if isinstance(file[name], h5py.Dataset) and not is_ours:
                    found[path.parent.name, path.name, name] = np.array(file[name][()]).tobytes()
    return found


def assert_stored(job):
    assert_as_numpy(job)
    reference = job.another("x86")
    reference.configure(SERVICES, math=MATH)
    shutil.copy(job.folder / "steps", reference.folder)
    reference.command("ds", "run", "--", *ranks_on(reference, (X86, X86)))
    bits_of_x86 = stored_bits(reference)
    bits = stored_bits(job)
    assert bits.keys() == bits_of_x86.keys()
    assert [key for key in bits if bits[key] != bits_of_x86[key]] == []


@pytest.mark.parametrize(
    "stager, taps, transport, page",
    [
        (ARM, (ARM, ARM), "shm", 65536),
        (X86, (ARM, ARM), "fabric", 65536),
        (ARM, (X86, X86), "fabric", 65536),
        (X86, (X86, ARM), "shm", 4096),
        (ARM, (ARM, X86), "shm", 4096),
    ],
)
def test_a_job_stores_the_same_bits(job, monkeypatch, stager, taps, transport, page):
    monkeypatch.setenv("QEMU_PAGESIZE", str(page))
    said = run(job, stager, taps, f"staging.transport = '{transport}'")
    assert ("over libfabric" in said) == (transport == "fabric"), said
    assert_ran_on(job, taps, page)
    assert_stored(job)


def test_several_stagers_store_the_same_bits(job):
    run(job, ARM, (X86, ARM), "staging.stagers = 2")
    assert_stored(job)


@pytest.mark.parametrize("writer, reader", [(ARM, X86), (X86, ARM)])
def test_logs_are_recovered_on_the_other_processor(job, writer, reader):
    job.configure("tap.method = 'log'" + SERVICES, math=MATH)
    (job.folder / "steps").write_text("3")
    job.command(*ranks_on(job, (writer, writer)))
    assert_ran_on(job, (writer, writer))
    assert "recovered 18 step files" in job.command(PROGRAMS[reader] / "ds", "recover", "out")
    assert_stored(job)
    job.command(PROGRAMS[writer] / "ds", "verify", "out")


@pytest.mark.parametrize(
    "triple, cpu, call",
    [
        ("x86_64-linux-gnu", "haswell", "ds.exp.f64x4"),
        ("aarch64-linux-gnu", "generic", "ds.exp.f64x2"),
    ],
)
def test_both_compilers_make_the_same_code(job, triple, cpu, call):
    job.configure("", math=MATH)
    options = "math.ds", "--triple", triple, "--cpu", cpu, "--emit=asm"
    of_x86, of_arm = (job.command(PROGRAMS[machine] / "dsc", *options) for machine in (X86, ARM))
    assert call in of_arm and of_arm == of_x86
