# The ADIOS2 plugin engine, against what BP5 stores for the same program.

from collections import defaultdict

import h5py
import numpy as np
import pytest
from adios2_programs import MPI_SETTINGS, PLUGIN, PREFIX, program, write_xml
from gpus import STAND_IN
from harness import assert_fields

pytestmark = pytest.mark.needs("adios2")

TYPES = {"double": "f8", "float": "f4", "float complex": "f4", "string": "S1"}


@pytest.fixture(autouse=True)
def its_own_mpi(monkeypatch):
    for name, value in MPI_SETTINGS.items():
        monkeypatch.setenv(name, value)


def run(job, scenario, engine, parameters, ranks, status=0):
    write_xml(job, engine, parameters)
    launcher = [PREFIX / "bin" / "mpiexec", "-n", str(ranks)] if ranks > 1 else []
    staging = ["ds", "run", "--"] if engine == "plugin" else []
    app = program(job.folder.parent, "f90" if scenario == "fortran" else "cpp")
    return job.command(*staging, *launcher, app, scenario, status=status)


def stage(job, scenario, ranks=1, status=0, **parameters):
    return run(job, scenario, "plugin", PLUGIN | parameters, ranks, status)


def read_bp5(job, name="out.bp"):
    """Each step's fields and attributes, as docs/adios2.md says that they are stored."""
    steps = defaultdict(lambda: ({}, {}))
    for line in job.command(program(job.folder.parent, "cpp"), "dump", name).splitlines():
        step, kind, name, type_name, dims, writer, data = line.split(";")
        fields, attributes = steps[int(step)]
        name = {"step": "step_"}.get(name, name.replace("T/error", "T.error"))
        values = np.frombuffer(bytes.fromhex(data), TYPES.get(type_name, type_name[:-2]))
        dims = [*map(int, dims.split()), *[2] * ("complex" in type_name)]
        if kind == "value":
            attributes[name] = values
        elif kind == "block":
            row = np.array([int(writer), len(dims), *[0] * len(dims), *dims])
            for key, more in (name, values), (f"{name}.blocks", row):
                fields[key] = np.concatenate([fields.get(key, more[:0]), more])
        elif type_name == "string":
            lines = values.tobytes().split(b"\n")
            fields[name] = np.frombuffer(b"".join(lines), "S1")
            fields[f"{name}.blocks"] = np.ravel([(n, 1, 0, len(s)) for n, s in enumerate(lines)])
        else:
            fields[name] = values.reshape(dims)
    return list(steps.values())


def bp5(job, scenario, ranks=1):
    run(job, scenario, "BP5", {}, ranks)
    return read_bp5(job)


def assert_step(file, fields, attributes):
    assert_fields(file, fields)
    found = {f"{name}/{key}": value for name in fields for key, value in file[name].attrs.items()}
    found.update(file.attrs)
    assert set(found) - {"step", "complete"} == set(attributes)
    for name, expected in attributes.items():
        stored = np.asarray(found[name])
        if expected.dtype.kind == "S":
            assert stored.item() == expected.tobytes(), name
        else:
            assert stored.dtype == expected.dtype and list(stored.flat) == list(expected), name


@pytest.mark.parametrize(
    "scenario, ranks, writers, parameters",
    [
        ("everything", 1, 1, {}),
        ("everything", 3, 3, {"ReadInPlace": "true", "MinDeferredSize": "0"}),
        ("some", 3, 2, {"StepVariable": "step"}),
    ],
)
def test_every_kind_of_put(job, scenario, ranks, writers, parameters):
    expected = bp5(job, scenario, ranks)
    assert "warning" not in stage(job, scenario, ranks, **parameters)
    steps = [50, 150, 250] if "StepVariable" in parameters else [0, 1, 2]
    assert sorted(job.out.glob("sim/*.h5")) == [job.path("sim", step) for step in steps]
    for step, (fields, attributes) in zip(steps, expected, strict=True):
        file = job.step("sim", step)
        assert_step(file, fields, attributes)
        assert list(file["ds/blocks"]["rank"]) == list(range(writers))


@pytest.mark.parametrize("parameters", [{}, {"MinDeferredSize": "0"}])
def test_an_array_may_be_reused_after_perform_data_write(job, parameters):
    """An application may set MinDeferredSize for BP5, so that is no request to read in place."""
    ((fields, attributes),) = bp5(job, "reuse")
    assert (fields["written"] == 1).all()
    stage(job, "reuse", **parameters)
    assert_step(job.step("sim", 0), fields, attributes)


@pytest.mark.parametrize("parameters", [{}, {"ReadInPlace": "true"}])
def test_puts_from_a_gpu(job, monkeypatch, parameters):
    expected = bp5(job, "gpu")
    monkeypatch.setenv("LD_PRELOAD", STAND_IN)
    assert "warning" not in stage(job, "gpu", **parameters)
    for step, (fields, attributes) in enumerate(expected):
        assert_step(job.step("sim", step), fields, attributes)


@pytest.mark.needs("gpu-code")
def test_a_gpu_reduces_what_is_read_in_place(job, monkeypatch):
    expected = bp5(job, "gpu")
    monkeypatch.setenv("LD_PRELOAD", STAND_IN)
    monkeypatch.setenv("DS_TEST_COUNT_LAUNCHES", "1")
    job.configure("[service.boxes]\ninput = 'sim'\nkeep = ['T']\ncoarsen = [8, 10]")
    said = stage(job, "gpu", ReadInPlace="true")
    assert "warning" not in said and " launches" in said and " 0 launches" not in said
    for step, (fields, _) in enumerate(expected):
        means = fields["T"].reshape(10, 8, 10, 10).mean(axis=(1, 3))
        np.testing.assert_allclose(job.step("boxes", step)["T"], means, rtol=1e-13)


def test_an_array_is_read_in_place_on_request(job):
    stage(job, "reuse", ReadInPlace="true")
    assert (job.step("sim", 0)["written"][...] == -1).all()


def march(job, engine, first, end, ranks=2, parameters=None, flags=()):
    """Steps `first` to `end` of a simulation, appended to whatever is there."""
    write_xml(job, engine, (PLUGIN if engine == "plugin" else {}) | (parameters or {}))
    app = [PREFIX / "bin/mpiexec", "-n", str(ranks), program(job.folder.parent, "cpp"), "append"]
    staging = ["ds", "run", *flags, "--"] if engine == "plugin" else []
    return job.command(*staging, "env", f"FIRST={first}", f"END={end}", *app)


@pytest.mark.parametrize(
    "setting, after",
    [("", None), ("tap.method = 'log'", None), ("", 2), ("", -2), ("", 0), ("", 99)],
)
def test_append_goes_on_after_the_last_step(job, setting, after):
    job.configure(setting)
    for engine in "BP5", "plugin":
        march(job, engine, 0, 3)
        march(job, engine, 3, 3)
        parameters = {} if after is None else {"AppendAfterSteps": after}
        march(job, engine, 10, 12, 3, parameters, ["--restart"] * (after is not None))
    expected = read_bp5(job)
    assert sorted(job.out.glob("sim/*.h5")) == [job.path("sim", n) for n in range(len(expected))]
    for step, (fields, _) in enumerate(expected):
        assert_fields(job.step("sim", step), fields)


def test_append_after_a_checkpoint_that_the_last_launch_missed(job):
    job.configure("[service.last]\ninput = 'sim'\nevery = 5\nkeep_last = 1")
    for first, end in (0, 12), (6, 8), (11, 16):
        march(job, "plugin", first, end, 2, {"AppendAfterSteps": first}, ["--restart"])
    ids = np.arange(1200)
    x = (ids[:, None] * [3, 5, 7] + 15 * 11) % 101 / 101
    assert_fields(job.step("last", 15), {"id": ids, "x": x})


def test_a_launch_that_was_refused_does_not_count(job):
    march(job, "plugin", 0, 5)
    assert "is not replaced" in stage(job, "particles", status=1)
    march(job, "plugin", 5, 6, flags=["--restart"])
    assert len(list(job.out.glob("sim/*.h5"))) == 6 and not (job.out / ".superseded").exists()


def test_append_counts_the_steps_that_no_file_has(job):
    job.configure("[service.last]\ninput = 'sim'\nevery = 2\nkeep_last = 2")
    for first, end in (0, 6), (6, 9):
        march(job, "plugin", first, end)
    assert sorted(job.out.glob("last/*.h5")) == [job.path("last", step) for step in (6, 8)]


def test_operators_on_records_and_grids(job):
    job.configure(
        """
        [service.box]
        input = "sim"
        operators = ["std:box"]
        params = { lo = [0, 0, 0], hi = [150, 150, 150] }
        keep = ["x", "id"]
        [service.twice]
        input = "sim"
        operators = ["twice.ds"]
        bind = { T = "mesh/T" }
        keep = ["doubled"]
        """,
        twice="input { double T; } output { double doubled; }"
        "record { output.doubled = 2 * input.T; emit(); }",
    )
    expected = bp5(job, "everything", 2)
    stage(job, "everything", 2, ReadInPlace="on", MinDeferredSize="100b")
    for step, (fields, _) in enumerate(expected):
        inside = (fields["x"] < 150).all(axis=1)
        assert 0 < inside.sum() < len(inside)
        assert_fields(job.step("box", step), {name: fields[name][inside] for name in ("x", "id")})
        assert_fields(job.step("twice", step), {"doubled": 2 * fields["mesh/T"]})


def test_parameters_choose_the_records(job):
    job.configure(
        "[service.box]\ninput = 'atoms'\noperators = ['std:box']\nbind = { x = 'p/x' }\n"
        "params = { lo = [0, 0, 0], hi = [150, 150, 150] }"
    )
    expected = bp5(job, "particles", 2)
    choices = {"Records": "p/*, typo", "arrays": "short", "Skip": "shifted columns"}
    said = stage(job, "particles", 2, Stream="atoms", FirstStep=7, **choices)
    assert said.count("Records has 'typo'") == 1
    for step, (fields, _) in enumerate(expected, 7):
        inside = (fields["p/x"] < 150).all(axis=1)
        assert 0 < inside.sum() < len(inside)
        kept = {name: fields[name][inside] for name in ("p/x", "p/id")}
        blocks = np.array([0, 1, 0, 1, 1, 1, 1, 1])
        assert_fields(
            job.step("box", step), kept | {"short": fields["short"], "short.blocks": blocks}
        )


def test_what_one_rank_defines_holds_for_all(job):
    job.configure(
        """
        [service.all]
        input = "sim"
        [service.sea]
        input = "sim"
        group = "sea"
        operators = ["read.ds"]
        bind = { q = "T" }
        [service.ions]
        input = "sim"
        group = "ions"
        operators = ["read.ds"]
        """,
        read="input { double q; } output { double read; }record { output.read = input.q; emit(); }",
    )
    expected = bp5(job, "once", 3)
    stage(job, "once", 3)
    for step, (fields, attributes) in enumerate(expected):
        assert ("sea/T/peak" in attributes) == (step == 1)
        assert_step(job.step("all", step), fields, attributes)
        assert list(job.step("sea", step)["sea/read"]) == list(fields["sea/T"] / 2)
        assert list(job.step("ions", step)["ions/read"]) == list(fields["ions/q"])


@pytest.mark.parametrize("encoding", ["fileBased", "groupBased"])
def test_an_openpmd_series_on_several_ranks(job, encoding):
    job.configure(
        """
        [service.some]
        input = "sim"
        group = "electrons"
        operators = ["some.ds"]
        bind = { x = "position/x" }
        [service.kept]
        input = "sim"
        group = "ions"
        keep = ["position"]
        [service.moved]
        input = "sim"
        group = "ions"
        operators = ["mirror.ds"]
        bind = { x = "position/x" }
        """,
        some="input { double x; double mass; }"
        "record { if (input.x > input.mass && input.x < 19) emit(); }",
        mirror="input { double x; } output { double position; }"
        "record { output.position = -input.x; emit(); }",
    )
    assert "warning" not in stage(job, encoding, 3)
    job.command("ds", "convert", "out", "--to", "openpmd")

    def read(service, name, step):
        """The species, and its positions and patches in SI units."""
        file = h5py.File(job.out / f"openpmd/{service}/openpmd_{step:08}.h5")
        assert file[f"data/{step}"].attrs["time"] == step / 2
        species = file[f"data/{step}/particles/{name}"]

        def load(path):
            part = species[path]
            return part.attrs["unitSI"] * (
                part.attrs["value"] if "value" in part.attrs else part[:]
            )

        names = "numParticlesOffset", "numParticles", "offset/x", "extent/x"
        patches = [load(f"particlePatches/{n}") for n in names if "particlePatches" in species]
        return species, load("position/x") + load("positionOffset/x"), np.transpose(patches)

    assert sorted(job.out.glob("some/*.h5")) == [job.path("some", step) for step in (5, 10, 20)]
    for step in 5, 10, 20:
        species, x, patches = read("some", "electrons", step)
        assert np.allclose(x, np.r_[16:19, 8:16, 6:8] + step / 100)
        assert patches.tolist() == [[0, 3, 16, 8], [3, 8, 8, 8], [11, 2, 0, 8]]
        assert list(species["mass"].attrs["shape"]) == [13]
        assert np.allclose(read("kept", "ions", step)[1], np.arange(16) + step / 100)

        _, x, patches = read("moved", "ions", step)
        assert np.allclose(x, -np.arange(16) - step / 100)
        assert patches[:, :2].tolist() == [[0, 8], [8, 8]]
        for own, (_, _, offset, extent) in zip(x.reshape(2, 8), patches):
            assert offset == own.min() and own.max() < offset + extent < own.max() + 0.1


@pytest.mark.parametrize("flush", ["true", "false"])
def test_a_file_for_each_output_and_no_begin_step(job, flush):
    run(job, "files", "BP5", {}, 2)
    assert "warning" not in stage(job, "files", 2, FlushOnClose=flush)
    for step, name in enumerate(["out.bp", "out1.bp", "out2.bp"]):
        assert_step(job.step("sim", step), *read_bp5(job, name)[0])
    assert_step(job.step("own", 0), *read_bp5(job, "own.bp")[0])


@pytest.mark.parametrize("scenario, records", [("serial", "p/*"), ("fortran", "x")])
def test_without_mpi(job, scenario, records):
    ((fields, attributes),) = bp5(job, scenario)
    stage(job, scenario, Records=records)
    assert_step(job.step("sim", 0), fields, attributes)
    assert job.step("sim", 0)["ds/blocks"]["seen"] == {"serial": 60, "fortran": 7}[scenario]


@pytest.mark.parametrize(
    "scenario, parameters, message",
    [
        ("read", {}, "opened for reading, but this engine only writes"),
        ("long", {}, "'precise' is long double"),
        ("spans", {}, "'twice' has a span already"),
        ("names", {}, "would both be stored as 'a/b'"),
        ("two", {}, "has two engines open"),
        ("device", {}, "'far' is put from memory that the processor cannot read, and that is no"),
        ("repeated", {}, "iteration 7 comes to the stream 'sim' after iteration 7"),
        ("particles", {"FlatNames": "on", "Records": "p/* short"}, "has 60 and 1 rows of them"),
        ("particles", {"FlatNames": "on", "Records": "p/* shifted"}, "has different rows of them"),
        ("particles", {"Records": "columns"}, "its blocks are not whole rows"),
        ("particles", {"StepVariable": "cycle"}, "rank 0 put no global integer"),
        ("particles", {"FirstStep": "-1"}, "FirstStep is '-1', but must be 0 or more"),
        ("particles", {"MinDeferredSize": "4 parsecs"}, "must be a size"),
        ("particles", {"Stream": "a/b"}, "a/b"),
    ],
)
def test_refusals(job, scenario, parameters, message):
    ranks = 2 if parameters.get("Records", "").endswith(("shifted", "columns")) else 1
    said = stage(job, scenario, ranks, status=1, **parameters)
    assert "ds-adios2: " in said and message in said, said
