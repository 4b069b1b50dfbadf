# What a step file holds, for every kind of block.

import numpy as np
import pytest
from dataservices._fields import DTYPES
from harness import (
    BOX,
    STEPS,
    TAILS,
    assert_fields,
    assert_tails,
    atoms,
    in_box,
    joined,
    speed,
    where,
    whole_step,
    write_steps,
)

PLACES = pytest.mark.parametrize("place", ["tap", "stager"])


@pytest.mark.parametrize(
    "case", [(place, transport) for place in ("tap", "stager") for transport in ("shm", "fabric")]
)
def test_two_services_on_three_ranks(job, case):
    place = f"place = '{case[0]}'\n"
    job.configure(f"staging.transport = '{case[1]}'" + BOX + place + TAILS + place)
    job.run(write_steps, ranks=3)
    job.assert_box_and_tails(ranks=3)
    kept = [len(in_box(atoms(rank, 5))["id"]) for rank in range(3)]
    rows = [(r, len(atoms(r, 5)["id"]), kept[r], sum(kept[:r])) for r in range(3)]
    file = job.step("box", 5)
    assert file["ds/blocks"].dtype.names == ("rank", "seen", "kept", "offset")
    assert file["ds/blocks"][...].tolist() == rows
    assert file["ds/operators/box/params/hi"][...].tolist() == [0.5] * 3
    assert b"record" in file["ds/operators/box/source"][()]


def every_type(rank):
    """Fields of a packed array of structs, so that most are misaligned."""
    members = [(f"field {kind.str[1:]}", kind, (2,)) for kind in DTYPES] + [
        ("x", "f8", (3,)),
        ("é", "u2"),
    ]
    random = np.random.default_rng(rank)
    records = np.frombuffer(random.bytes(1001 * np.dtype(members).itemsize), members).copy()
    records["x"] = random.random((1001, 3))
    fields = {name: records[name] for name in records.dtype.names}
    return dict(reversed(fields.items())) if rank else fields


def write_every_type(tap):
    attributes = {"time": 0.5 + tap.rank, "cell": [1, 2, 3], "title": "mélange".encode()}
    if tap.rank == 1:
        attributes["only here"] = np.float32(7)
    tap.write(123456789012, every_type(tap.rank), attributes)
    tap.open("unread").write(0, every_type(tap.rank))


@pytest.mark.parametrize(
    "setting",
    [
        "tap.method = 'staging'",
        "tap.method = 'log'",
        pytest.param("staging.transport = 'fabric'", marks=pytest.mark.quick),
    ],
)
def test_every_type_at_any_stride(job, setting):
    job.configure(setting + BOX)
    job.run(write_every_type)
    everything = joined([every_type(0), every_type(1)])
    file = job.step("box", 123456789012)
    assert_fields(file, in_box(everything))
    assert_fields(job.step("unread", 0), everything)
    assert file.attrs["time"] == 0.5 and file.attrs["time"].shape == ()
    assert file.attrs["cell"].tolist() == [1, 2, 3]
    assert file.attrs["title"].decode() == "mélange"
    assert file.attrs["only here"].dtype == np.float32


def sparse(rank, step):
    if step == 0:
        return atoms(rank, step, 0 if rank == 0 else 100)
    if step == 1:
        return {**atoms(rank, step, 50), "x": np.full((50, 3), 0.5)}
    return atoms(rank, step, 100 if (step, rank) == (2, 1) else 0)


def write_sparse(tap):
    for step in range(5):
        puts_nothing = step == 4 or (step, tap.rank) == (2, 0)
        tap.write(step, {} if puts_nothing else sparse(tap.rank, step))


@PLACES
def test_empty_ranks_and_steps(job, place):
    job.configure(BOX + f"place = '{place}'" + TAILS + f"place = '{place}'")
    job.run(write_sparse)
    for step in range(5):
        fields = joined([sparse(0, step), sparse(1, step)])
        assert_fields(job.step("box", step), in_box(fields))
        assert job.step("box", step)["ds/blocks"]["rank"].tolist() == [0, 1]
        speeds = job.step("tails", step)["ds/operators/tails/features/speeds"]
        assert speeds["count"][()] == len(fields["id"])
        assert np.isnan(speeds["mean"][()]) == (step >= 3)
    assert job.step("box", 1)["x"].shape == (0, 3)


def write_columns(tap):
    fields = atoms(tap.rank, 0)
    x = fields.pop("x").astype("f4")
    tap.write(0, {**fields, "px": x[:, 0], "py": x[:, 1], "pz": x[:, 2]}, {"scale": 2.0})


@PLACES
def test_a_chain_with_bindings_and_keep(job, place):
    job.configure(
        f"""
        [service.hot]
        input = "atoms"
        operators = ["std:box", "hot.ds"]
        params = {{ lo = [0, 0, 0], box.hi = [0.5, 0.5, 0.5] }}
        bind = {{ x = ["px", "py", "pz"], u = "v" }}
        keep = ["id", "px", "drift"]
        place = "{place}"
        """,
        hot="""
        input { double u[3]; attr double scale; }
        output { double drift; }
        record { output.drift = input.u[0] * input.scale + rank; if (output.drift > 0) emit(); }
        """,
    )
    job.run(write_columns)
    fields = whole_step(0)
    fields["x"] = fields["x"].astype("f4")
    fields = in_box(fields)
    drift = fields["v"][:, 0] * 2 + fields["id"] // 10**9
    expected = {"id": fields["id"], "px": fields["x"][:, 0], "drift": drift}
    assert_fields(job.step("hot", 0), where(expected, drift > 0))


@PLACES
def test_a_longer_lag(job, place):
    job.configure(TAILS.replace("lag = 1", f"lag = 3\nplace = '{place}'"))
    job.run(write_steps)
    files = [job.step("tails", step) for step in STEPS]
    assert_tails(files, [whole_step(step) for step in STEPS], 0.05, lag=3)


def write_and_flush(tap):
    for step in range(30):
        tap.write(step, atoms(tap.rank, step))
        tap.flush()


def test_without_lag_all_ranks_still_use_one_cut(job):
    job.configure("sync = false" + TAILS.replace("lag = 1", ""))
    job.run(write_and_flush)
    for step in range(30):
        file, fields = job.step("tails", step), whole_step(step)
        cut = file["ds/operators/tails/params/cut"][()]
        assert_fields(file, where({**fields, "speed": speed(fields)}, speed(fields) >= cut))


def test_every_route_gives_the_same_bits(job):
    routes = {
        "tap": "" + TAILS,
        "stager": TAILS + "place = 'stager'",
        "log": "tap.method = 'log'" + TAILS,
        "scalar": TAILS,
    }
    contents = []
    for name, config in routes.items():
        job.configure(config)
        scalar = ["env", "DS_CPU=x86-64"] if name == "scalar" else []
        job.command(*scalar, "ds", "run", "-o", name, "--", *job.application(write_steps))
    job.configure("")
    job.run(write_steps)
    raw = map(str, sorted(job.out.glob("atoms/*.h5"), reverse=True))
    job.command("ds", "apply", "std:tails", *raw, "-o", "apply", "-D", "fraction=0.05", "--lag=1")
    for name in [*routes, "apply"]:
        job.out, datasets = job.folder / name, {}
        for step in STEPS:
            file = job.step("tails", step)
            paths = []
            file.visit(paths.append)
            datasets[step] = {p: file[p][...].tobytes() for p in paths if hasattr(file[p], "shape")}
        contents.append(datasets)
    assert "ds/operators/tails/features/speeds/variance" in contents[0][100]
    assert all(datasets == contents[0] for datasets in contents)


def test_the_null_method_writes_nothing(job):
    job.configure("tap.method = 'null'" + BOX)
    job.run(write_steps)
    assert not list(job.out.glob("**/*.h5")) and not job.logs()
