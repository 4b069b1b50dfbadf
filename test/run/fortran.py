# The Fortran module, against NumPy.

import os

import numpy as np
import pytest
from gpus import STAND_IN
from harness import (
    BOX,
    STEPS,
    assert_fields,
    assert_springs,
    in_box,
    joined,
    mpi,
    whole_step,
    write_steps,
)
from stages import ALL, build

pytestmark = pytest.mark.needs("fortran")

BUILD = os.environ["DS_TEST_BUILD"]
OPTIONS = [f"-I{BUILD}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib"]
OPTIONS += ["-lds-fortran", "-lds-tap"]
READING = ["-lds-fortran-read", *OPTIONS, "-lds-read"]


def test_example(job):
    assert_springs(job, "springs-fortran")


@pytest.mark.needs("gpu-code")
def test_arrays_on_a_gpu(job, monkeypatch):
    monkeypatch.setenv("DS_TEST_COUNT_LAUNCHES", "1")
    job.configure(BOX)
    source = os.path.join(os.path.dirname(__file__), "Inputs/gpu.f90")
    job.command("gfortran", source, *OPTIONS, STAND_IN, f"-Wl,-rpath,{BUILD}/test/device")
    said = job.command("ds", "run", "--", "./a.out")
    assert "warning" not in said and " launches" in said and " 0 launches" not in said
    x = np.arange(300).reshape(100, 3) / 512
    assert_fields(job.step("box", 0), in_box({"x": x, "copied": x, "backwards": x[::-1, 1]}))


def block(rank):
    """Indices are the other way round from Fortran's."""
    table = 100.0 * rank + np.arange(1, 41).reshape(10, 4)
    late = table.copy()
    late[0, 0], late[0, 3], late[5, 2] = -1, -4, -3
    inner = (100.0 * rank + np.arange(1, 21).reshape(4, 5))[1:3, 1:4]
    i = np.arange(1, 6)
    return {
        "x": late[:5, :3],
        "row": late[::2, 3],
        "gaps": table[:5, ::2],
        "backwards": table[4::-1, 0],
        "cube": np.arange(1.0, 31).reshape(5, 6),
        "tag": i.astype("i2"),
        "xs": 1.0 * i,
        "y": 2.0 * i,
        "z": 3.0 * i,
        "allocated": np.array([-5.0, 1, 1, 1, 1]),
        "picked": table[4::-1, 1],
        "wide": (i > 2).astype("i8"),
        "tiny": np.array([9, -2, -3, -4, -5], "i1"),
        "padded": 2**40 + i,
        "wave": np.stack([i, -i], 1).astype("f4"),
        "flags": (i > 2).astype("i4"),
        "twice": 2 * table[:5, 1],
        "thrice": 3 * table[:5, 1],
        "early": table[:5, 0],
        "passed": late[5:, 2],
        "list": table[: 2 + rank, 0],
        "none": np.zeros(0, "f4"),
        "T": np.where(inner == inner[0, 0], -6, inner),
        "inner": inner,
    }


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_types_and_sections(job, level):
    job.configure(ALL + BOX)
    program = build(job, f"sections{level}", "sections.f90", "mpif90", level, *OPTIONS)
    job.command("ds", "run", "--", *mpi(2), program)
    file = job.step("all", 2**33)
    i = np.arange(1, 11, dtype="f4").reshape(2, 5)
    grids = {"spectrum": np.stack([i, -i], 2), "ys": np.arange(2.0, 12, 2)}
    assert_fields(file, joined([block(0), block(1)]) | grids)
    assert (file.attrs["zs"].tolist(), file.attrs["units"]) == ([3, 6, 9, 12, 15], b"metal")
    assert (file.attrs["time"], file.attrs["title"]) == (1.5, b"padded")
    assert file.attrs["corner"].tolist() == [1, 5, 9]


def test_with_no_ierr_a_failure_stops_the_program_and_mpi_is_not_needed(job):
    (job.folder / "alone.f90").write_text(
        "use dataservices\ntype(ds_tap) :: tap\ntype(ds_stream) :: s\ncall ds_init(0, 1, tap)\n"
        "call ds_open(tap, 'atoms', s)\ncall ds_end(s)\nprint *, 'went on'\nend\n"
    )
    job.command("gfortran", "alone.f90", *OPTIONS)
    said = job.command("./a.out", status=1)
    assert "ds_end: no step of 'atoms' is open" in said and "went on" not in said


def restartable_state(step):
    """What restartable.f90 has after so many steps, in the file's order."""
    i = np.arange(1, 8)
    k, j, n, c = np.indices((4, 2, 5, 3)) + 1
    return {
        "electrons/x": np.stack([i, 10 * i, 100 * i], 1) + 0.5 * step,
        "electrons/mass": 2.0 * i + step,
        "ions/wave": np.stack([i[:3] + step, -i[:3]], 1).astype("f4"),
        "ions/count": np.where(i[:3] == 2, -9, i[:3] + step).astype("i2"),
        "u": 1000.0 * k + 100 * j + 10 * n + c + step,
        "table": np.arange(1, 7, dtype="i4") + step,
    }


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_a_restart_on_other_ranks_with_groups_and_a_vector_grid(job, level):
    job.configure(
        f"""restart = true\n{ALL}
        [service.speed]
        input = "atoms"
        operators = ["speed.ds"]
        keep = ["speed", "twice"]
        [service.real]
        input = "atoms"
        group = "ions"
        operators = ["real.ds"]""",
        speed="""input { double u[3]; } output { double speed, twice[2]; }
        record {
          output.speed = input.u[0] + 2 * input.u[1] + 3 * input.u[2];
          output.twice[0] = 2 * input.u[0];
          output.twice[1] = 2 * input.u[2];
          emit();
        }""",
        real="input { double count; } output { double n; }"
        "record { output.n = input.count; emit(); }",
    )
    program = build(job, f"restartable{level}", "restartable.f90", "mpif90", level, *READING)
    assert "from step 0" in job.command("ds", "run", "--", *mpi(2), program)
    assert "from step 2" in job.command("ds", "run", "--", *mpi(3), program)
    for step in 1, 2, 3, 4:
        state, file = restartable_state(step), job.step("all", step)
        assert_fields(file, state)
        assert (file.attrs["time"], file["u"].attrs["units"]) == (step / 4, b"m/s")
        grids = {"speed": state["u"] @ [1, 2, 3], "twice": 2 * state["u"][..., ::2]}
        assert_fields(job.step("speed", step), grids)
        unpacked = [(1 + step) / 2, np.nan, (3 + step) / 2]
        np.testing.assert_array_equal(job.step("real", step)["ions/n"], unpacked)
    said = job.command(program, "inspect", status=1)
    assert "has no field 'nothing'" in said and "went on" not in said, said


FOLLOWER = """
use dataservices_read
use iso_fortran_env
type(ds_reader) :: reader
type(ds_step) :: step
type(ds_step_info) :: info
integer(int64), allocatable :: id(:), missed(:)
integer(int64) :: last = -1
integer :: status
call ds_read_open("box", reader, next_run=.true.)
do
  call ds_read_next(reader, last, step, ierr=status)
  if (status /= DS_OK) exit
  call ds_describe(step, info)
  last = info%number
  allocate (id(info%records))
  call ds_get(step, "id", id)
  print *, last, sum(id)
  deallocate (id)
  call ds_read_release(step)
  open (10, file="written.go")
end do
call ds_read_missed(reader, missed)
print *, status, size(missed)
end
"""


def write_and_wait(tap):
    write_steps(tap)
    tap.meet("written")


def test_a_live_reader(job):
    (job.folder / "follow.f90").write_text(FOLLOWER)
    job.command("gfortran", "follow.f90", "-o", "follow", *READING)
    job.configure(BOX + "store = 'memory'\nreaders = 1")
    job.start(write_and_wait)
    job.await_stagers()
    printed = [list(map(int, line.split())) for line in job.command("./follow").splitlines()]
    job.finish()
    assert printed == [[step, in_box(whole_step(step))["id"].sum()] for step in STEPS] + [[35, 0]]
    assert not list(job.out.glob("box/*"))
