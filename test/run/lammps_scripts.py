# ds-lammps on scripts as users write them, against the dumps of LAMMPS's own program.

import shlex
import signal
from itertools import product

import numpy as np
import pytest
from faults import preload
from harness import assert_fields, mpi
from stages import HERE

pytestmark = pytest.mark.needs("lammps")

# Each field, as --values and a dump name it.
VALUES = {
    "id": ("id", "id"),
    "type": ("type", "type"),
    "mol": ("mol", "mol"),
    "image": ("image", "ix iy iz"),
    "x": ("x", "x y z"),
    "v": ("v", "vx vy vz"),
    "f": ("f", "fx fy fz"),
    "xu": ("xu", "xu yu zu"),
    "q": ("q", "q"),
    "pe": ("pe=c_pe", "c_pe"),
    "c_stress": ("c_stress", " ".join(f"c_stress[{n}]" for n in range(1, 7))),
    "c_stress_2": ("c_stress[2]", "c_stress[2]"),
    "f_mean": ("f_mean", "f_mean[1] f_mean[2]"),
    "f_mean_2": ("f_mean[2]", "f_mean[2]"),
    "v_total": ("v_total", "v_total"),
}
EVERYTHING = ",".join(value for value, _ in VALUES.values())

SYSTEM = """
variable      heat index 1
units         lj
atom_style    full
boundary      p p s
lattice       fcc 0.8442
region        cell prism 0 4 0 4 0 4 0.5 0 0
create_box    2 cell
create_atoms  1 box
mass          * 1
set           type 1 type/fraction 2 0.3 123
set           type 2 charge 0.25 mol 7
pair_style    lj/cut 2.5
pair_coeff    * * 1 1
velocity      all create ${heat} 87287 loop geom
fix           motion all nve
fix           bath all langevin ${heat} ${heat} 1 48279
fix           shear all deform 1 xy erate 0.1 remap x
"""

MEASURES = """
compute       pe all pe/atom
compute       ke all ke/atom
compute       stress all stress/atom NULL
variable      total atom c_pe+c_ke
fix           mean all ave/atom 1 2 5 vx c_ke
"""

# The reference run alone dumps, so that nothing else asks for energies at these steps.
DUMP = f"""
if "${{dumps}} == 1" then &
  "dump all all custom 10 ${{part}}.*.% {" ".join(dumped for _, dumped in VALUES.values())}" &
  "dump_modify all format float %.17g time yes"
"""

FINAL_STATE = "write_dump all custom final.${dumps} id x y z vx vy vz modify format float %.17g\n"


def stream(job, script, *options, ranks=1, status=0, wrapper=()):
    (job.folder / "in.test").write_text(script)
    lammps = [*wrapper, "ds-lammps", "--every", "10", "-in", "in.test", *options]
    quiet = ["-var", "dumps", "0", "-log", "none", "-screen", "none"]
    return job.command("ds", "run", "--", *mpi(ranks), *lammps, *quiet, status=status)


def stream_and_dump(job, script, *options, ranks):
    said = stream(job, script, "--values", EVERYTHING, *options, ranks=ranks)
    job.command(*mpi(ranks), "lmp", "-in", "in.test", "-var", "dumps", "1", *options)
    assert (job.folder / "final.0").read_text() == (job.folder / "final.1").read_text()
    return said


def stored_steps(job, name="atoms"):
    return [int(path.stem[5:]) for path in sorted(job.out.glob(f"{name}/*.h5"))]


def assert_as_dumped(job, step, part, timestep, ranks):
    files = [(job.folder / f"{part}.{timestep}.{n}").read_text().splitlines() for n in range(ranks)]
    table = np.array([line.split() for lines in files for line in lines[11:]], "f8")
    fields, first = {}, 0
    for name, (_, dumped) in VALUES.items():
        width = len(dumped.split())
        values = table[:, first] if width == 1 else table[:, first : first + width]
        fields[name] = values.astype("i4" if name in ("id", "type", "mol", "image") else "f8")
        first += width
    file = job.step("atoms", step)
    assert_fields(file, fields)

    head, stored = files[0], file.attrs
    assert stored["timestep"] == timestep and stored["units"] == b"lj"
    assert np.isclose(stored["time"], float(head[1]), rtol=1e-14, atol=0)
    assert list(stored["cell_periodic"]) == [side == "pp" for side in head[6].split()[-3:]]
    lo, hi, tilt = np.array([line.split() for line in head[7:10]], "f8").T
    # A dump has the box around the cell.
    hi[0] -= tilt[0]
    for name, expected in ("lo", lo), ("hi", hi), ("tilt", tilt):
        assert np.allclose(stored[f"cell_{name}"], expected, rtol=1e-14, atol=0), name
    return fields


@pytest.mark.parametrize("ranks", [1, 2])
def test_loops_and_several_runs(job, ranks):
    (job.folder / "in.more").write_text("run 20 every 5 NULL\n")
    runs = """
    variable i loop 3
    label again
    run 15
    next i
    jump SELF again
    run 15 pre no post no
    run 0
    # It acts at the end of a step, and comes after the first run.
    fix cool all temp/rescale 10 2 2 0 1
    timestep 0.002
    include in.more
    """
    script = SYSTEM + MEASURES + DUMP + runs + FINAL_STATE
    stream_and_dump(job, script, "-var", "heat", "3", "-var", "part", "a", ranks=ranks)
    assert stored_steps(job) == list(range(0, 81, 10))
    for step in stored_steps(job):
        fields = assert_as_dumped(job, step, "a", step, ranks)
    assert fields["image"].any() and fields["mol"].any() and fields["f_mean"].any()


def test_timesteps_that_go_back(job):
    script = SYSTEM + "run 13\nunfix shear\nminimize 0 0 3 10\nreset_timestep 0\n"
    script += "variable part string a\n" + MEASURES + DUMP + "run 25\nclear\n"
    script += "variable part string b\n" + SYSTEM + MEASURES + DUMP + "run 0\nclear\n"
    script += "variable part string c\n" + SYSTEM + MEASURES + DUMP + "run 10\n" + FINAL_STATE
    said = stream_and_dump(job, script, ranks=2)
    assert said.count("'c_pe', which the script has not defined") == 1
    outputs = [("a", 0), ("a", 10), ("a", 20), ("b", 0), ("c", 0), ("c", 10)]
    assert stored_steps(job) == list(range(0, 51, 10))
    for step, (part, timestep) in zip(stored_steps(job), outputs):
        assert_as_dumped(job, step, part, timestep, 2)


def timesteps(job):
    return [job.step("atoms", step).attrs["timestep"] for step in stored_steps(job)]


@pytest.mark.parametrize(
    "between", ["", "write_data d.data", "write_restart again\nclear\nread_restart again"]
)
def test_a_restart_goes_on_with_the_count_of_its_restart_file(job, between):
    stream(job, SYSTEM + "run 50\nreset_timestep 0\nrestart 100 rs.*\nrun 120\n", ranks=2)
    (job.folder / "ds.toml").write_text("restart = true")
    more = f"read_restart rs.100\n{between}\nfix motion all nve\nrun 150 upto\n"
    stream(job, more)
    assert stored_steps(job) == list(range(0, 211, 10))
    assert timesteps(job) == [*range(0, 51, 10), *range(0, 151, 10)]
    # In another folder it is a first launch, and plain LAMMPS can read the file.
    job.out.rename(job.folder / "before")
    for _ in range(2):
        stream(job, more.replace("150", "170"))
        assert stored_steps(job) == timesteps(job) == list(range(100, 171, 10))
    job.command("lmp", "-in", "in.test")


def test_a_rank_with_no_atoms_and_quit(job):
    lonely = SYSTEM.replace("create_atoms  1 box", "create_atoms 1 single 1 0.5 0.5")
    lonely = lonely.replace("p p s", "p p p").replace("velocity ", "# ")
    script = lonely + MEASURES + "run 10\nunfix mean\nreset_timestep 0\n"
    script += "fix mean all ave/atom 1 1 1 vx vy\nrun 0\nquit\nrun 10\n"
    said = stream(job, script, "--values", EVERYTHING, "--stream", "one", ranks=2)
    assert "warning" not in said and stored_steps(job, "one") == [0, 10, 20]
    file = job.step("one", 20)
    assert sorted(file["ds/blocks"]["seen"]) == [0, 1] and file["c_stress"].shape == (1, 6)


@pytest.mark.parametrize(
    "value, message",
    [
        ("c_thermo_temp", "'c_thermo_temp', which is not per-atom"),
        ("c_stress[7]", "has only 6 columns"),
        ("v_heat", "'v_heat', which is not per-atom"),
        ("radius", "'radius', which is no property of these atoms"),
        ("f_rare", "has values every 4 steps; --every must be a multiple"),
        ("c_typo", "nothing was written"),
    ],
)
def test_values_that_the_script_lacks(job, value, message):
    script = SYSTEM + MEASURES + "fix rare all ave/atom 1 1 4 vx\nrun 10\n"
    assert message in stream(job, script, "--values", f"id,{value}", status=1)
    assert not stored_steps(job)


def test_a_mistyped_value(job):
    script = SYSTEM + MEASURES + "run 10\nprint ran file ran\n"
    said = stream(job, script, "--values", "c_pee", "--strict", status=1)
    assert "did you mean 'c_pe'?" in said and not (job.folder / "ran").exists()
    first = stream(job, script, "--values", "c_pee", status=1).splitlines()[0]
    assert "NOTHING IS BEING WRITTEN" in first and "did you mean 'c_pe'?" in first
    assert (job.folder / "ran").exists()


HOPPING = """
atom_modify   map array sort 0 0
lattice       fcc 0.95
region        cell block 0 3 0 3 0 3
create_box    1 cell
create_atoms  1 box
region        vacancy sphere 0 0 0 0.8
delete_atoms  region vacancy
mass          * 1
pair_style    lj/cut 2.5
pair_coeff    * * 1 1
velocity      all create 1.6 87287 loop geom
fix           motion all nve
fix           bath all langevin 1 1 1 48279
compute       pe all pe/atom
compute       hop all event/displace 0.5
if "${dumps} == 1" then &
  "dump all all custom 10 frames id x y z c_pe" "dump_modify all format float %.17g"
run           20
"""


@pytest.mark.parametrize(
    "command",
    [
        "prd 400 20 2 10 20 hop 54982 temp 1 min 0 0.01 30 60",
        "hyper 100 20 NULL hop min 0 0.01 30 60",
    ],
)
def test_commands_that_roll_back(job, command):
    stream(job, HOPPING + command + "\nrun 20\n", "--values", "id,x,c_pe")
    job.command("lmp", "-in", "in.test", "-var", "dumps", "1")
    assert len(assert_as_framed(job)) > 6


def assert_as_framed(job):
    """Each frame of the dump is a step. Returns their timesteps."""
    frames = (job.folder / "frames").read_text().split("ITEM: TIMESTEP\n")[1:]
    for step, frame in zip(stored_steps(job), frames, strict=True):
        lines = frame.splitlines()
        table = np.loadtxt(lines[8:])
        file = job.step("atoms", step)
        assert file.attrs["timestep"] == int(lines[0])
        assert_fields(
            file, {"id": table[:, 0].astype("i4"), "x": table[:, 1:4], "c_pe": table[:, 4]}
        )
    return timesteps(job)


RELAXING = """
lattice       fcc 0.95
region        cell block 0 3 0 3 0 3
create_box    1 cell
create_atoms  1 box
displace_atoms all random 0.1 0.1 0.1 5
mass          * 1
pair_style    lj/cut 2.5
pair_coeff    * * 1 1
compute       pe all pe/atom
fix           motion all nve
"""
FRAMES = """
if "${dumps} == 1" then "dump all all custom 10 frames id x y z c_pe" &
  "dump_modify all format float %.17g append yes"
"""
UNDUMP = 'if "${dumps} == 1" then "undump all"\n'


def test_minimize_and_rerun(job):
    # The first is cut short, and the second converges.
    script = RELAXING + FRAMES + "minimize 0 0 5 100\n" + UNDUMP + "reset_timestep 0\n" + FRAMES
    script += "minimize 0 0.01 1000 10000\nvelocity all create 1 7 loop geom\n"
    script += "dump path all custom 5 path id x y z\nrun 25\nundump path\n" + UNDUMP
    script += FRAMES + "rerun path dump x y z\n" + FINAL_STATE
    stream(job, script, "--values", "id,x,c_pe", ranks=2)
    job.command(*mpi(2), "lmp", "-in", "in.test", "-var", "dumps", "1")
    assert (job.folder / "final.0").read_text() == (job.folder / "final.1").read_text()
    times = assert_as_framed(job)
    (converged,) = [time for time in times if time % 10]
    moved = [time for time in range(converged, converged + 26) if time % 10 == 0]
    assert times == [0, *range(0, converged, 10), converged, *moved, *moved]
    assert [step % 10 for step in stored_steps(job)] == [time % 10 for time in times]


def test_a_run_with_no_setup_after_a_minimization(job):
    script = RELAXING + FRAMES + "run 10\nminimize 0 0 10 100\nrun 30 pre no\n"
    stream(job, script, "--values", "id,x")
    job.command("lmp", "-in", "in.test", "-var", "dumps", "1")
    frames = (job.folder / "frames").read_text().split("ITEM: TIMESTEP\n")[1:]
    assert timesteps(job) == [int(frame.split()[0]) for frame in frames] == list(range(0, 51, 10))


SQUEEZE = """
input { attr double press; }
feature moments pressures;
record { observe(pressures, input.press); }
specialize { if (pressures.max > %r) signal("squeezed"); }
"""


def test_a_piped_script_with_a_group_and_a_pressure_that_triggers_an_event(job):
    script = (
        RELAXING
        + """
    region    low block INF INF INF INF INF 1.2
    group     low region low
    fix       squeeze all deform 1 x erate -1.5
    compute   msd all msd
    fix       mean all ave/time 1 2 10 c_thermo_temp c_thermo_pe
    variable  double equal 2*c_thermo_pe
    variable  both vector 3*f_mean
    if "${dumps} == 1" then "write_dump low custom low id"
    """
    )
    columns = "press c_msd[1] c_msd[2] c_msd[3] c_msd[4] c_thermo_press[2] f_mean[1] v_double"
    row = " ".join(f"$({name}:%.17g)" for name in [*columns.split(), "f_mean[2]"])
    reference = script + f"fix rows all print 10 '{row}' file rows\n"
    (job.folder / "in.reference").write_text(reference + "run 40\n")
    job.command(*mpi(2), "lmp", "-in", "in.reference", "-var", "dumps", "1")
    rows = np.loadtxt(job.folder / "rows")
    assert len(rows) == 5 and rows[-1, 0] > rows[:-1, 0].max()

    job.configure(
        """staging.stagers = 2\n[service.atoms]\ninput = "atoms"
        [service.watch]\ninput = "atoms"\noperators = ["squeeze.ds"]
        [event.squeezed]\nrun = ["touch", "squeezed"]""",
        squeeze=SQUEEZE % (float(rows[-1, 0] + rows[:-1, 0].max()) / 2),
    )
    (job.folder / "in.test").write_text(script + "run 40\n")
    wanted = "press,c_msd,pyy=c_thermo_press[2],f_mean[1],v_double,v_both"
    lammps = ["ds-lammps", "--every", "10", "--values", "id,low=g_low", "--attributes", wanted]
    command = ["ds", "run", "--", *mpi(2), *lammps, "-var", "dumps", "0", "-screen", "none"]
    job.command("sh", "-c", f"cat in.test | {shlex.join(command)}")
    assert (job.folder / "squeezed").exists()
    low = np.loadtxt(job.folder / "low", skiprows=9)
    for step, row in zip(stored_steps(job), rows, strict=True):
        file = job.step("atoms", step)
        names = ["press", "c_msd", "pyy", "f_mean_1", "v_double", "v_both"]
        stored = np.hstack([file.attrs[name] for name in names])
        np.testing.assert_array_equal(stored, [*row[:8], 3 * row[6], 3 * row[8]])
        assert file["low"].dtype == "u1" and 0 < len(low) < len(file["id"])
        assert sorted(file["id"][file["low"][...] == 1]) == sorted(low)


@pytest.mark.parametrize(
    "option, message",
    [
        ("--attributes=c_pe", "'c_pe', which is per-atom; give it to --values"),
        ("--attributes=c_thermo_press[7]", "has only 6 elements"),
        ("--attributes=pres", "'pres', which LAMMPS cannot evaluate"),
        ("--values=g_al", "did you mean 'g_all'?"),
    ],
)
def test_attributes_and_groups_that_the_script_lacks(job, option, message):
    assert message in stream(job, RELAXING + "run 0\n", option, "--strict", status=1)
    assert not stored_steps(job)


def test_the_cell_of_a_sheared_melt(job):
    job.configure(
        """[service.atoms]\ninput = "atoms"
        [service.box]\ninput = "atoms"\noperators = ["std:periodic_box"]
        params = { lo = [-1, -1.5, -2], hi = [2, 1.5, 2] }
        [service.density]\ninput = "atoms"\ndeposit = { position = "x", cells = [4, 4, 4] }"""
    )
    melt = SYSTEM.replace("p p s", "p p p") + "neigh_modify delay 0 every 20 check no\nrun 30\n"
    stream(job, melt, "-var", "heat", "3", "--values", "id,x")
    for step in 10, 30:
        file = job.step("atoms", step)
        x, (lx, ly, lz) = file["x"][...], file.attrs["cell_hi"] - file.attrs["cell_lo"]
        xy, xz, yz = file.attrs["cell_tilt"]
        shifts = list(product((-1, 0, 1), repeat=3)) @ np.array(
            [[lx, 0, 0], [xy, ly, 0], [xz, yz, lz]]
        )
        images = x[:, None] + shifts
        inside = ((images >= [-1, -1.5, -2]) & (images < [2, 1.5, 2])).all(2).any(1)
        assert list(job.step("box", step)["id"]) == list(file["id"][inside])
        assert (x[:, 2] < 0).any()
        assert np.isclose(job.step("density", step)["count"][...].sum(), len(x), rtol=1e-12)


def test_a_lammps_that_does_not_fit_is_skipped(job):
    headers = job.folder / "headers"
    headers.mkdir()
    (headers / "lammps.h").touch()
    (headers / "atom.h").write_text("#error another version\n")
    (job.folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(host CXX)\n"
        "add_library(MPI::MPI_CXX INTERFACE IMPORTED)\n"
        f"add_subdirectory({HERE.parents[2]}/integrations/lammps lammps)\n"
    )
    options = [f"-DDS_LAMMPS_HEADERS={headers}", f"-DDS_LAMMPS_LIBRARY={headers}/liblammps.so"]
    assert "ds-lammps is not built" in " ".join(job.command("cmake", "-B", "b", *options).split())
    assert "another version" in (job.folder / "b/lammps/probe.log").read_text()


def test_the_classes_of_a_later_lammps(job):
    root = HERE.parents[2]
    job.command("c++", "-std=c++20", f"-I{root}", root / "test/run/Inputs/later_lammps.cpp")
    job.command("./a.out")


def test_a_value_that_goes_during_a_run(job):
    script = SYSTEM + 'variable a atom x\nrun 20 every 10 "variable a delete"\n'
    assert "'v_a', which is gone" in stream(job, script, "--values", "v_a", status=1)
    assert stored_steps(job) == [0, 10]


def test_a_mistake_in_the_script_loses_no_step(job):
    assert "the script failed" in stream(job, SYSTEM + "run 10\nrnu 10\n", ranks=2, status=1)
    assert job.step("atoms", 10)["x"].shape == job.step("atoms", 0)["x"].shape
    assert "the script failed" in job.command("sh", "-c", "ds-lammps -log none < in.test", status=1)
    assert "cannot read in.typo" in job.command("ds-lammps", "-in", "in.typo", status=1)


def end_with(job, ending, *wrapper):
    """Returns what the job says, and the exit status of each of its two ranks."""
    noting = ["sh", "-c", '"$@"; echo $? > status.$OMPI_COMM_WORLD_RANK', "sh"]
    said = stream(job, f"{SYSTEM}run 10\n{ending}\n", ranks=2, wrapper=[*noting, *wrapper])
    return said, [int((job.folder / f"status.{rank}").read_text()) for rank in (0, 1)]


def pull_only_at_a_flush(job):
    """Over libfabric, since a stager can still read a dead rank's shared memory."""
    staging = '[staging]\ntransport = "fabric"\nschedule = ["never.ds"]\npatience = "1h"\n'
    job.configure(staging + '[service.all]\ninput = "atoms"', never="schedule { return false; }")


def assert_all_atoms(job):
    for step in 0, 10:
        assert sorted(job.step("all", step)["id"]) == list(range(1, 289))


@pytest.mark.parametrize("ending", ["rnu 10", "quit 3"])
def test_a_rank_that_is_killed_as_lammps_ends_loses_no_step(job, ending):
    pull_only_at_a_flush(job)
    killing = map("=".join, preload(job, "killed_after_mpi").items())
    _, statuses = end_with(job, ending, "env", *killing)
    assert statuses[1] == 128 + signal.SIGKILL
    assert_all_atoms(job)


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_error_for_which_lammps_aborts_loses_no_step(job, ranks):
    pull_only_at_a_flush(job)
    said = stream(job, SYSTEM + "run 10\nprint $(1/0)\n", ranks=ranks, status=1)
    assert "the script failed" in said
    assert_all_atoms(job)


def test_a_rank_that_aborts_alone_stores_its_own_atoms(job):
    pull_only_at_a_flush(job)
    # Only rank 0 opens files.
    said = stream(job, SYSTEM + "run 10\ninclude in.typo\n", ranks=2, status=1)
    assert said.count("the script failed") == 1
    for step in 0, 10:
        file = job.step("all", step, complete=0)
        assert list(file["ds/blocks"]["rank"]) == [0] and len(file["id"]) > 100


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_script_that_quits_before_it_has_written_has_failed(job, ranks):
    said = stream(job, SYSTEM + "quit\nrun 10\n", ranks=ranks, status=1)
    assert said.count("nothing was written") == 1


@pytest.mark.parametrize("ending, status", [("rnu 10", 1), ("quit 3", 3)])
def test_only_the_rank_that_says_why_fails(job, ending, status):
    said, statuses = end_with(job, ending)
    assert said.count("the script failed") == 1 and statuses == [status, 0]


def test_usage(job):
    assert "Examples:" in job.command("ds-lammps", "--help")
    version = job.command("ds", "--version").split()[1]
    assert job.command("ds-lammps", "--version").split() == ["ds-lammps", version]
    assert "-in SCRIPT" in job.command("ds-lammps", "in.test", status=2)
    for options, message in {
        "--every 0": "--every",
        "--evry 5": "--evry",
        "--values x,x": "'x' is there twice",
        "--values x[1]": "only a compute or a fix takes a column",
        "--values c_s[*]": "with none, all are written",
        "--values a/b=x": "is not a value",
        "--attributes time": "every step has the attribute 'time'",
        "-partition 2x1": "not supported",
        "-nonsense": "Invalid command-line argument",
    }.items():
        assert message in job.command("ds-lammps", "-in", "in.test", *options.split(), status=2)
    assert not job.out.exists()
