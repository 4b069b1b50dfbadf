# Vectors, staggered grids, grids with fewer axes and static fields, against NumPy.

import itertools

import dataservices as ds
import numpy as np
import pytest
from harness import Patch, assert_fields

SHAPE = NZ, NY, NX = 6, 10, 44
RANKS = 4
STEPS = [0, 1, 2]

OPERATORS = {
    "heat": """
        input { double T; double depth; float mask; } output { double Q; }
        record { output.Q = input.T * input.depth + neighbor(input.mask, 0, 1); emit(); }""",
    "divergence": """
        input { double u; double v; } output { double D; }
        record {
          output.D = neighbor(input.u, 0, 0, 1) - input.u + neighbor(input.v, 0, 1, 0) - input.v;
          emit();
        }""",
    "wet": """
        input { double T; float mask; double u; double first[3]; }
        record { if (input.mask > 0.5f && input.T > input.u + input.first[2]) emit(); }""",
    "dot": """
        input { double first[3]; double last[3]; } output { double dot; }
        record {
          output.dot = neighbor(input.last[1], 0, 0, -1);
          for (int i = 0; i < 3; i++) output.dot += input.first[i] * input.last[i];
          emit();
        }""",
}
SERVICES = {
    "heat": "operators = ['heat.ds']\nkeep = ['Q', 'depth']",
    "divergence": "operators = ['divergence.ds']\nkeep = ['D']",
    "wet": "operators = ['wet.ds']\nkeep = ['T', 'mask', 'u', 'first']",
    "dot": "operators = ['dot.ds']\nkeep = ['dot']",
    "plane": "operators = ['heat.ds']\nslice = '1::2, 4, 3::5'\n"
    "keep = ['Q', 'depth', 'lon', 'mask', 'first']",
}
ATTRS = {
    "T/dimensions": "depth lat lon",
    "T/origin": [5.0, -30.0, 100.0],
    "T/spacing": [10.0, 2.0, 0.5],
    "mask/dimensions": "lat lon",
    "first/dimensions": "component depth lat lon",
    "mask/static": 1,
    "depth/static": 1,
}


def model(step):
    random, fixed = np.random.default_rng(step), np.random.default_rng(99)
    return {
        "T": random.random(SHAPE) * 2,
        "u": random.random((NZ, NY, NX + 1)),
        "v": random.random((NZ, NY + 1, NX)),
        "first": random.random((3, *SHAPE)),
        "last": random.random((*SHAPE, 3)),
        "mask": fixed.random((NY, NX)).astype("f4"),
        "depth": fixed.random(NZ),
        "lon": np.arange(NX) / 2,
    }


def write(tap):
    """The ranks divide depth and longitude, so two have each piece of the mask."""
    z = np.s_[:2] if tap.rank < 2 else np.s_[2:]
    is_east = tap.rank % 2
    x, faces = (np.s_[19:NX], np.s_[19:]) if is_east else (np.s_[:19], np.s_[:19])
    whole = slice(None)
    for step in STEPS:
        grids = model(step)
        fields = {
            "T": Patch(grids["T"], (z, whole, x)),
            "u": Patch(grids["u"], (z, whole, faces), 0, (0, 0, 1 - is_east)),
            "v": Patch(grids["v"], (z, whole, x)),
            "first": Patch(grids["first"], (whole, z, whole, x), (0, 1, 0, 2)),
            "last": Patch(grids["last"], (z, whole, x), (0, 0, 1, 0)),
            "lon": ds.Array(grids["lon"][: NX * (tap.rank == 3)]),
        }
        if step == 0:
            fields["mask"] = Patch(grids["mask"], (whole, x), (0, 0), (0, 1))
            fields["depth"] = Patch(grids["depth"], z)
        tap.write(step, fields, ATTRS if step == 0 else None)
        tap.flush()


def expected(step):
    T, u, v, first, last, mask, depth, lon = model(step).values()  # noqa: N806
    heat = T * depth[:, None, None] + np.roll(mask, -1, 1)
    dot = np.roll(last[..., 1], 1, 2)
    for i in range(3):
        dot = dot + first[i] * last[..., i]
    wet = (mask > 0.5) & (u[..., :-1] + first[2] < T)
    quarters = itertools.product([np.s_[:2], np.s_[2:]], [np.s_[:19], np.s_[19:]])
    cell = np.stack(np.indices(SHAPE, "i4"), -1)
    cell = np.concatenate([cell[z, :, x][wet[z, :, x]] for z, x in quarters])
    z, y, x = cell.T
    return {
        "heat": {"Q": heat, "depth": depth},
        "divergence": {"D": u[..., 1:] - u[..., :-1] + v[:, 1:] - v[:, :-1]},
        "wet": {
            "cell": cell,
            "T": T[z, y, x],
            "mask": mask[y, x],
            "u": u[z, y, x],
            "first": first[:, z, y, x].T,
        },
        "dot": {"dot": dot},
        "plane": {
            "Q": heat[1::2, 4, 3::5],
            "depth": depth[1::2],
            "lon": lon[3::5],
            "mask": mask[4, 3::5],
            "first": first[:, 1::2, 4, 3::5],
        },
    }


def services(source="atoms", names=SERVICES):
    return "".join(f"[service.{name}]\ninput = '{source}'\n{SERVICES[name]}\n" for name in names)


@pytest.mark.parametrize(
    "config",
    [
        "[tap]\nthreads = 2",
        "[staging]\nstagers = 2",
        "[staging]\nstagers = 4\nfiles = 'per-stager'",
        "[tap]\nmethod = 'log'",
    ],
)
def test_grids_of_other_shapes_are_read_together(job, config):
    job.configure(f"{config}\n{services()}", **OPERATORS)
    if "log" in config:
        job.command(*job.application(write, RANKS))
        job.command("ds", "recover", "out")
    else:
        job.run(write, RANKS)
    for step in STEPS:
        for name, fields in expected(step).items():
            assert_fields(job.step(name, step), fields)
    job.command("ds", "verify", "out")

    attrs = job.step("plane", 2)["Q"].attrs
    assert attrs["dimensions"] == b"depth lon"
    assert (attrs["origin"].tolist(), attrs["spacing"].tolist()) == ([15, 101.5], [20, 2.5])
    assert job.step("plane", 2)["mask"].attrs["dimensions"] == b"lon"
    assert job.step("wet", 2)["cell"].attrs["origin"].tolist() == ATTRS["T/origin"]


def test_a_stage_finds_the_cells_that_another_rank_stored(job):
    copy = "input { double T; double depth; float mask; } output { double Q; }"
    copy += "record { output.Q = input.T * input.depth + input.mask; emit(); }"
    job.configure(
        "[service.all]\ninput = 'atoms'\nkeep = ['T', 'u', 'v', 'first', 'mask', 'depth']\n"
        + services("all", ["heat", "divergence", "wet"]),
        **OPERATORS | {"heat": copy},
    )
    job.run(write, RANKS)
    grids, results = model(1), expected(1)
    results["heat"]["Q"] = grids["T"] * grids["depth"][:, None, None] + grids["mask"]
    for name in "heat", "divergence", "wet":
        assert_fields(job.step(name, 1), results[name])


def unlike_depths(tap):
    fields = {"T": Patch(np.ones((2, 4)), np.s_[:, 2 * tap.rank : 2 * tap.rank + 2])}
    tap.write(0, fields | {"depth": np.array([1.0, tap.rank])}, {"T/dimensions": "depth x"})


@pytest.mark.parametrize("stagers", [1, 2])
def test_copies_of_a_grid_must_be_alike(job, stagers):
    job.configure(f"[staging]\nstagers = {stagers}")
    output = job.run(unlike_depths, status=1)
    assert "ranks 0 and 1 put the same cells of the grid 'depth', with different values" in output
    assert job.logs()


SUM = "input { double a; double b; } output { double c; } "
SUM += "record { output.c = input.a + input.b; emit(); }"


@pytest.mark.quick
def test_axes_are_matched_by_name_or_by_unmistakable_extents():
    random, add = np.random.default_rng(0), ds.compile(SUM)
    cube, square, box = random.random((4, 4, 4)), random.random((4, 4)), random.random((2, 3, 4))
    for axes, index in ("z x", np.s_[:, None, :]), ("y x", np.s_[None]), ("z y", np.s_[..., None]):
        attrs = {"a/dimensions": "z y x", "b/dimensions": axes}
        assert np.array_equal(add({"a": cube, "b": square}, attrs)["c"], cube + square[index])
    attrs = {"a/dimensions": "z y x", "b/dimensions": "x y"}
    assert np.array_equal(add({"a": cube, "b": square}, attrs)["c"], cube + square.T)
    found = add({"a": ds.Grid(square[0, :3]), "b": box})["c"]
    assert np.array_equal(found, box + square[0, :3, None])

    with pytest.raises(ds.Error, match=r"\(4, 4\), cannot .* \(4, 4, 4\): it is unclear"):
        add({"a": cube, "b": ds.Grid(square)})
    with pytest.raises(ds.Error, match="along 't x', cannot .* along 'z y x': it has an axis"):
        add({"a": cube, "b": square}, attrs | {"b/dimensions": "t x"})
    with pytest.raises(ds.Error, match=r"\(2, 3, 4\), cannot .* \(4, 4, 4\): their global shapes"):
        add({"a": cube, "b": box})


def test_records_may_have_the_name_of_an_axis():
    fields = {"T": np.ones((2, 3)), "y": np.arange(2.0), "x": np.arange(5.0), "id": np.arange(5)}
    result = ds.compile("std:every_nth", params={"n": 2})(fields, {"T/dimensions": "y x"})
    assert (result["x"].tolist(), result["y"].tolist()) == ([0, 2, 4], [0, 1])


def test_a_vector_may_be_first_last_or_apart():
    u, magnitude = np.random.default_rng(0).random((3, 4, 5, 3)), ds.compile("std:magnitude")
    with pytest.raises(ds.Error, match="unclear which axis of 'v'"):
        magnitude({"v": u})
    for fields, attrs, axis in [
        ({"v": u}, {"v/dimensions": "component z y x"}, 0),
        ({"v": u}, {"v/dimensions": "z y x component"}, 3),
        ({f"v/{name}": part for name, part in zip("xyz", u)}, {}, 0),
    ]:
        found = magnitude(fields, attrs)["magnitude"]
        np.testing.assert_allclose(found, np.linalg.norm(u, axis=axis), rtol=1e-15)


def test_a_table_that_was_meant_as_a_grid_says_how_to_put_it():
    with pytest.raises(ds.Error, match="2000 components.*ds.Grid"):
        ds.compile("std:tag", bind={"value": "T"})({"T": np.ones((64, 2000))})


def test_neighbor_takes_offsets_from_loops():
    smooth = """
        input { double T; } output { double S; }
        const int reach[3] = {-2, 0, 1};
        record {
          for (int z = -1; z <= 1; z++)
            for (int y = 1; y > -2; y--)
              for (int k = 0; k < 3; k++) {
                if (z == 0 && y == 0) continue;
                output.S += (k + 1) * neighbor(input.T, z, -y, reach[k]);
              }
          emit();
        }"""
    grid = np.random.default_rng(0).integers(0, 99, SHAPE).astype("f8")
    padded, total = np.pad(grid, 2, "edge"), 0
    for z, y, (k, x) in itertools.product([-1, 0, 1], [-1, 0, 1], enumerate([-2, 0, 1])):
        shifted = np.roll(padded, (-z, -y, -x), (0, 1, 2))[2:-2, 2:-2, 2:-2]
        total += (k + 1) * shifted * bool(z or y)
    assert np.array_equal(ds.compile(smooth)({"T": grid})["S"], total)

    for loop, words in [
        ("for (int i = 0; i < 3; i++) { if (neighbor(input.T, i) > 0) break; }", "'break'"),
        ("for (int i = 0; i < 3; i++) { s += neighbor(input.T, i); i++; }", "change its counter"),
        ("for (int i = 0; i < input.T; i++) s += neighbor(input.T, i);", "fixed count"),
        ("for (int i = 0; i < 9999; i++) s += neighbor(input.T, i % 2);", "more than 1024"),
    ]:
        with pytest.raises(ds.Error, match=words):
            ds.compile(f"input {{ double T; }} record {{ double s = 0; {loop} if (s) emit(); }}")


def geometry(result, name):
    return [
        np.asarray(result.attrs[f"{name}/{leaf}"]).tolist() for leaf in ("dimensions", "origin")
    ]


def test_cells_between_staggered_grids_have_their_own_place():
    attrs = {"a/dimensions": "lat lon_u", "a/origin": [-30, 99], "a/spacing": [2, 2]}
    attrs |= {"b/dimensions": "lat_v lon", "b/origin": [-31, 100], "b/spacing": [2, 2]}
    result = ds.compile(SUM)({"a": np.ones((3, 5)), "b": np.ones((4, 4))}, attrs)
    assert result["c"].shape == (3, 4) and geometry(result, "c") == ["lat lon", [-30, 100]]


@pytest.mark.parametrize("axis", ["component", "c"])
def test_a_vectors_axis_is_no_part_of_an_outputs_geometry(axis):
    attrs = {"v/dimensions": f"{axis} y x", "v/origin": [0, 5, 7], "v/spacing": [1, 2, 4]}
    result = ds.compile("std:magnitude", slice="1:, 2:")({"v": np.ones((3, 4, 5))}, attrs)
    assert geometry(result, "magnitude") == ["y x", [7, 15]]


@pytest.mark.parametrize("owner", ["sea/T/", "sea/", ""])
def test_a_surface_lies_on_the_volumes_axes_also_after_a_slice(owner):
    attrs = {"sea/T/dimensions": "depth lat lon", "sea/sst/dimensions": "lat lon"}
    attrs |= {f"{owner}origin": [5, -30, 100], f"{owner}spacing": [10, 2, 2]}
    fields = {"sea/T": np.ones((2, 3, 4)), "sea/sst": np.ones((3, 4))}
    result = ds.compile("std:tag", bind={"value": "sea/T"}, slice=":, 1:, 1::2")(fields, attrs)
    assert geometry(result, "sea/sst") == ["lat lon", [-28, 102]]
    assert result.attrs["sea/sst/spacing"].tolist() == [2, 4]


@pytest.mark.parametrize("columns", [3, 4, 5])
def test_names_hold_even_if_the_shapes_would_fit(columns):
    a, add = np.random.default_rng(0).random((3, columns)), ds.compile(SUM)
    attrs = {"a/dimensions": "lat lon", "b/dimensions": "lon lat"}
    assert np.array_equal(add({"a": a, "b": -a.T}, attrs)["c"], np.zeros_like(a))
    attrs |= {"b/dimensions": "depth lon", "T/dimensions": "depth lat lon"}
    with pytest.raises(ds.Error, match="it has an axis that the other lacks"):
        add({"a": a, "b": np.ones((columns - 1, columns))}, attrs)


def test_an_unread_grid_does_not_confuse_staggering():
    fields = {name: ds.Grid(np.arange(float(n))) for name, n in (("a", 5), ("b", 4), ("other", 3))}
    assert ds.compile(SUM)(fields)["c"].tolist() == [0, 2, 4, 6]
