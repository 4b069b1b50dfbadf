"""Jobs whose stagers and taps are x86-64's, AArch64's, or some of each. See scripts/emulate-arm."""
# ruff: noqa: F811 (the tests take the imported fixture)

import os
import platform
import re
import shlex
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import job, shared_folder  # noqa: F401
from harness import (
    BOX,
    TAILS,
    Job,
    assert_fields,
    assert_tails,
    atoms,
    descendants,
    in_box,
    joined,
)

X86, ARM = "x86_64", "aarch64"
BUILD = Path(os.environ["DS_TEST_BUILD"])
PROGRAMS = {X86: BUILD / "bin", ARM: BUILD / "arm64/wrapped/bin"}
PYTHONS = {X86: sys.executable, ARM: str(PROGRAMS[ARM] / "python")}
STEPS = range(3)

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
    """One is large enough to be streamed past the cache."""
    return atoms(rank, step, 20_001 if step == 1 else None)


def write_blocks(tap):
    for step in STEPS:
        tap.write(step, block(tap.rank, step))
        tap.flush()
    if Path("stager.expected").exists():
        tap.meet("written")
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


def run(job, stager, taps, setting=""):
    job.configure("tap.timeout = '900s'\n" + setting + SERVICES, math=MATH)
    (job.folder / "stager.expected").touch()
    job.spawn(PROGRAMS[stager] / "ds", "run", "--", *ranks_on(job, taps))
    job.await_ranks("written")
    commands = [Path(f"/proc/{pid}/cmdline").read_text() for pid in descendants(job.process.pid)]
    assert any("/ds-stager.arm64\0" in command for command in commands) == (stager == ARM)
    job.release("written")
    said = job.finish()
    assert "warning" not in said and "recovered" not in said, said
    # A tap waits only a second for its kernel. If ranks differ, each must have had its own.
    fewest = 1 if taps[0] == taps[1] else len(STEPS) + 1
    for service in "box", "tails", "in_tap", "bins":
        assert int(re.search(rf"^ *{service} .* (\d)/6$", said, re.M)[1]) >= fewest, said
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
    steps = [joined([block(rank, step) for rank in range(2)]) for step in STEPS]
    assert_tails([job.step("tails", step) for step in STEPS], steps, 0.05)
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


@pytest.fixture(scope="module")
def bits_of_x86(shared_folder):
    reference = Job(shared_folder, __file__).another("reference")
    reference.configure(SERVICES, math=MATH)
    reference.command("ds", "run", "--", *ranks_on(reference, (X86, X86)))
    assert_as_numpy(reference)
    return stored_bits(reference)


def assert_stored(job, bits_of_x86):
    assert_as_numpy(job)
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
def test_a_job_stores_the_same_bits(job, bits_of_x86, monkeypatch, stager, taps, transport, page):
    monkeypatch.setenv("QEMU_PAGESIZE", str(page))
    said = run(job, stager, taps, f"staging.transport = '{transport}'")
    assert ("over libfabric" in said) == (transport == "fabric"), said
    assert_ran_on(job, taps, page)
    assert_stored(job, bits_of_x86)


def test_several_stagers_store_the_same_bits(job, bits_of_x86):
    run(job, ARM, (X86, ARM), "staging.stagers = 2")
    assert_stored(job, bits_of_x86)


@pytest.mark.parametrize("writer, reader", [(ARM, X86), (X86, ARM)])
def test_logs_are_recovered_on_the_other_processor(job, bits_of_x86, writer, reader):
    job.configure("tap.method = 'log'" + SERVICES, math=MATH)
    job.command(*ranks_on(job, (writer, writer)))
    assert_ran_on(job, (writer, writer))
    assert "recovered 18 step files" in job.command(PROGRAMS[reader] / "ds", "recover", "out")
    assert_stored(job, bits_of_x86)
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
