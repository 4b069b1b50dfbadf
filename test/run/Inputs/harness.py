"""Runs Python functions as an application's ranks, and checks what a job leaves.

A test file defines ranks' functions, which get a Rank, and `test_*` functions, which get a Job.
"""

import os
import runpy
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

import dataservices as ds
import h5py
import numpy as np
from dataservices._native import Box, tap_library

DEADLINE_SECONDS = int(os.environ.get("DS_TEST_DEADLINE", "120"))


class Patch(ds.Grid):
    """A rank's own copy of `whole[index]`, with ghosts that wrap around the grid."""

    def __init__(self, whole, index=(), lo=0, hi=None):
        index = index if isinstance(index, tuple) else (index,)
        index += (slice(None),) * (whole.ndim - len(index))
        spans = [range(extent)[part] for extent, part in zip(whole.shape, index)]
        lo, hi = (np.broadcast_to(width, whole.ndim) for width in (lo, lo if hi is None else hi))
        cells = [
            np.arange(span.start - below, span.start + len(span) + above) % max(extent, 1)
            for span, below, above, extent in zip(spans, lo, hi, whole.shape)
        ]
        super().__init__(
            np.ascontiguousarray(whole[np.ix_(*cells)]),
            shape=whole.shape,
            offset=[span.start for span in spans],
            ghosts=list(zip(lo.tolist(), hi.tolist())),
        )

    def box(self, fortran=False):
        """Its ds_box, for calling the C API."""
        counts = [extent - sum(both) for extent, both in zip(self.data.shape, self.ghosts)]
        members = self.shape, self.offset, counts, *zip(*self.ghosts)
        order = -1 if fortran else 1
        return Box(self.data.ndim, fortran, *(tuple(member[::order]) for member in members))


class Rank(ds.Tap):
    """A tap with the stream "atoms" open."""

    def __init__(self, rank, ranks):
        super().__init__(rank=rank, ranks=ranks)
        self.stream = self.open("atoms")
        # So that any test can be run with its arrays on the stand-in GPU.
        if os.environ.get("DS_TEST_FROM_GPU"):
            from gpus import put_from_gpu

            put_from_gpu(self.stream)

    def write(self, step, fields, attrs=None):
        self.stream.write(step, fields, attrs)

    def flush(self):
        self.stream.flush()

    def meet(self, name):
        """Waits until every rank is here, and the test has called Job.release."""
        Path(f"{name}.{self.rank}").write_text(str(os.getpid()))
        wait_until(Path(f"{name}.go").exists, name)


def call(function, *arguments):
    """A C call that the package would not make. A Tap or a Stream stands for its handle."""
    tap_library().call(function, *(getattr(each, "_handle", each) for each in arguments))


def wait_until(condition, what):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)


def atoms(rank, step, count=None):
    """The same records whenever asked, with a count that changes."""
    random = np.random.default_rng([rank, step])
    if count is None:
        count = int(random.integers(1500, 2500))
    return {
        "id": np.arange(count, dtype="i8") + rank * 10**9,
        "x": random.random((count, 3)),
        "v": random.normal(scale=1 + step / 10, size=(count, 3)),
    }


def joined(blocks):
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def where(fields, mask):
    return {name: array[mask] for name, array in fields.items()}


def in_box(fields, lo=0.0, hi=0.5):
    return where(fields, ((fields["x"] >= lo) & (fields["x"] < hi)).all(axis=1))


def speed(fields):
    v = fields["v"]
    return np.sqrt(v[:, 0] * v[:, 0] + v[:, 1] * v[:, 1] + v[:, 2] * v[:, 2])


def field_names(group):
    for name in group:
        if isinstance(group[name], h5py.Dataset):
            yield name
        elif name not in ("ds", "VTKHDF"):
            yield from (f"{name}/{inner}" for inner in field_names(group[name]))


def assert_fields(file, expected):
    assert set(field_names(file)) == set(expected), (list(field_names(file)), list(expected))
    for name, array in expected.items():
        assert (file[name].dtype, file[name].shape) == (array.dtype, array.shape), name
        assert file[name][...].tobytes() == array.tobytes(), (file.filename, name)


def assert_tails(files, steps, fraction, lag=1):
    """Checks std:tails against NumPy. `steps` has each step's whole input.

    With no `lag`, the first step is its own source, and each other has the one before.
    """
    assert len(files) == len(steps) > (lag or 0)
    for n, (file, fields) in enumerate(zip(files, steps)):
        operator = file["ds/operators/tails"]
        cut, speeds = operator["params/cut"][()], speed(fields)
        assert_fields(file, where({**fields, "speed": speeds}, speeds >= cut))
        assert operator["features/speeds/count"][()] == len(speeds)
        assert operator["features/core/counts"][...].sum() == (speeds < cut).sum()
        assert np.isclose(operator["features/speeds/mean"][()], speeds.mean(), rtol=1e-12)
        exact, source = 0, max(n - 1, 0) if lag is None else n - lag
        if source >= 0:
            exact = np.quantile(speed(steps[source]), 1 - fraction, method="inverted_cdf")
        assert abs(cut - exact) <= 0.01 * exact, (file.filename, cut, exact)


def divide(shape, seed, ranks, cuts=3):
    """Cuts a grid unevenly, and deals the boxes out at random: a list for each rank."""
    random = np.random.default_rng(seed)
    boxes = [tuple(slice(0, extent) for extent in shape)]
    for _ in range(cuts):
        for box in list(boxes):
            axis = int(random.integers(len(shape)))
            start, stop = box[axis].start, box[axis].stop
            if stop - start > 1:
                middle = int(random.integers(start + 1, stop))
                boxes.remove(box)
                for half in slice(start, middle), slice(middle, stop):
                    boxes.append(box[:axis] + (half,) + box[axis + 1 :])
    owners = random.integers(ranks, size=len(boxes))
    return [[box for box, owner in zip(boxes, owners) if owner == rank] for rank in range(ranks)]


def save(job, name, fields, **attributes):
    """Writes an HDF5 file as another program would."""
    with h5py.File(job.folder / name, "w") as file:
        for field, array in fields.items():
            file[field] = array
        file.attrs.update(attributes)
    return name


STEPS = [0, 5, 10, 20, 21, 100]

BOX = """
[service.box]
input = "atoms"
operators = ["std:box"]
params = { lo = [0, 0, 0], hi = [0.5, 0.5, 0.5] }
"""

TAILS = """
[service.tails]
input = "atoms"
operators = ["std:tails"]
params = { fraction = 0.05 }
lag = 1
"""


def write_steps(tap):
    for step in STEPS:
        tap.write(step, atoms(tap.rank, step))


def write_and_flush(tap):
    for step in STEPS:
        tap.write(step, atoms(tap.rank, step))
        tap.flush()
        Path(f"flushed.{step}.{tap.rank}").touch()


def pause_midway(tap, flushes=True):
    for step in STEPS:
        if step == 10:
            if flushes:
                tap.flush()
            tap.meet("midway")
        tap.write(step, atoms(tap.rank, step))


def whole_step(step, ranks=2):
    return joined([atoms(rank, step) for rank in range(ranks)])


class Job:
    def __init__(self, folder, test_file):
        self.folder, self.test_file = folder, test_file
        self.out = folder / "out"
        self.process = None
        self.others = []

    def another(self, name):
        """A second job, in a folder within this one's. It too is ended with the test."""
        other = Job(self.folder / name, self.test_file)
        other.folder.mkdir()
        self.others.append(other)
        return other

    def configure(self, text, **operators):
        (self.folder / "ds.toml").write_text(text)
        for name, source in operators.items():
            (self.folder / f"{name}.ds").write_text(source)

    def application(self, function, ranks=2, only=None):
        """The command that runs `function` on each rank, or on `only` some."""
        chosen = ",".join(map(str, range(ranks) if only is None else only))
        return [sys.executable, __file__, self.test_file, function.__name__, str(ranks), chosen]

    def spawn(self, *command):
        with open(self.folder / "output.txt", "w") as output:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)

    def start(self, function, ranks=2, flags=()):
        self.spawn("ds", "run", *flags, "--", *self.application(function, ranks))

    def output(self):
        return (self.folder / "output.txt").read_text()

    def wait(self):
        return self.process.wait(DEADLINE_SECONDS)

    def await_stagers(self):
        wait_until((self.out / ".ds/contact").exists, "the stagers")

    def finish(self, status=0):
        assert self.wait() == status, self.process.returncode
        return self.output()

    def run(self, function, ranks=2, status=0, flags=()):
        self.start(function, ranks, flags)
        return self.finish(status)

    def command(self, *command, status=0):
        done = subprocess.run(
            command,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=DEADLINE_SECONDS,
        )
        assert done.returncode == status, (done.returncode, done.stdout)
        return done.stdout

    def await_ranks(self, name, ranks=2):
        """Returns their process ids."""
        files = [self.folder / f"{name}.{rank}" for rank in range(ranks)]

        def arrived():
            assert self.process.poll() is None, "the job ended early"
            return all(file.exists() and file.read_text() for file in files)

        wait_until(arrived, name)
        return [int(file.read_text()) for file in files]

    def release(self, name):
        (self.folder / f"{name}.go").touch()

    def descendants(self, program):
        """The ids of the job's own processes that run `program`, oldest first."""
        found = []
        for pid in descendants(self.process.pid):
            with suppress(FileNotFoundError, ProcessLookupError):
                if Path(os.readlink(f"/proc/{pid}/exe")).name == program:
                    found.append(pid)
        return sorted(found)

    def descendant(self, program):
        (found,) = self.descendants(program)
        return found

    def path(self, service, step):
        return self.out / service / f"step-{step:08}.h5"

    def await_step(self, service, step):
        wait_until(self.path(service, step).exists, f"step {step} of {service}")

    def step(self, service, step, complete=1):
        file = h5py.File(self.path(service, step))
        assert (file.attrs["step"], file.attrs["complete"]) == (step, complete)
        return file

    def logs(self):
        return sorted(self.out.glob(".ds/**/*.log"))

    def assert_box_and_tails(self, ranks=2, numbers=STEPS):
        """Checks all that write_steps should leave under BOX + TAILS."""
        steps = [whole_step(step, ranks) for step in numbers]
        for step, fields in zip(numbers, steps):
            assert_fields(self.step("box", step), in_box(fields))
        assert_tails([self.step("tails", step) for step in numbers], steps, 0.05)
        files = sorted(path for path in self.out.glob("box/*") if path.suffix != ".parts")
        assert files == [self.path("box", step) for step in numbers]
        assert not self.logs()


def mpi(processes):
    """What goes before a command to run it on that many."""
    return ["mpiexec", "-n", str(processes)] if processes > 1 else []


def assert_springs(job, *command):
    """Runs the example that each language has, on two ranks."""
    job.configure(BOX)
    job.command("ds", "run", "--", *mpi(2), *command)
    i = np.tile(np.arange(1, 1001), 2)
    x = np.stack([i / 1000, np.full(2000, 0.25), np.zeros(2000)], 1)
    v = np.zeros((2000, 3)) + [0, 0, 0.5]
    for step in range(1, 11):
        v = v - 0.125 * x / (1 + i[:, None] % 2)
        x = x + 0.125 * v
        fields = {"id": np.arange(1, 2001, dtype="i4"), "x": x, "v": v}
        assert_fields(job.step("box", step), in_box(fields))
        assert job.step("box", step).attrs["time"] == step / 8


def peak_memory(job, *command):
    """The most bytes that the command, or any child of it, had resident."""
    report = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    report += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    return 1024 * int(job.command(sys.executable, "-c", report, *command).split()[-1])


def linked_code():
    """What is executable in this process, and from no file."""
    code = b""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, access, *rest = line.split()
        if access == "r-xp" and len(rest) == 3:
            first, end = (int(address, 16) for address in span.split("-"))
            # A kernel that is being replaced may have gone by now.
            with suppress(OSError), open("/proc/self/mem", "rb", buffering=0) as memory:
                code += os.pread(memory.fileno(), end - first, first)
    return code


def descendants(pid):
    children = []
    # Any of them may end while it is being looked at.
    with suppress(FileNotFoundError, ProcessLookupError):
        for file in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):
                children += map(int, file.read_text().split())
    return children + [each for child in children for each in descendants(child)]


class NoPytest:
    """Stands in for pytest in the ranks, which need none of it and would start half as fast."""

    def __getattr__(self, name):
        return self

    def __call__(self, *arguments, **keywords):
        return self


def run_ranks(test_file, function, ranks, chosen):
    sys.modules["pytest"] = NoPytest()
    body = runpy.run_path(test_file)[function]
    children = []
    for rank in map(int, chosen.split(",")):
        if pid := os.fork():
            children.append(pid)
            continue
        try:
            tap = Rank(rank, int(ranks))
            body(tap)
            tap.close()
        except Exception:
            traceback.print_exc()
            os._exit(3)
        os._exit(0)
    sys.exit(3 if any([os.waitpid(pid, 0)[1] for pid in children]) else 0)


if __name__ == "__main__":
    run_ranks(*sys.argv[1:])
