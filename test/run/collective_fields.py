# Collective operators and `ds query --records` on groups, on packed and missing values and in a
# periodic cell, against NumPy.

import csv
import itertools
import subprocess

import h5py
import numpy as np
import pytest
from harness import Patch, assert_fields, save, where

FILL = 2**62
ATTRS = {
    "time": 0.5,
    **{f"electrons/position/{axis}/unitSI": 2.0 for axis in "xyz"},
    "electrons/positionOffset/x/unitSI": 0.25,
    "electrons/positionOffset/y/value": 1.0,
    "electrons/mass/value": np.float32(3),
    "electrons/mass/unitSI": 0.5,
    "electrons/heat/scale_factor": -0.5,
    "electrons/heat/add_offset": 10.0,
    "electrons/heat/missing_value": np.array([-9, 7], "i2"),
    "electrons/heat/units": "eV",
    "electrons/id/_FillValue": FILL,
    "electrons/kind/_FillValue": np.int8(-1),
    "ions/heat/units": "K",
    "ions/mass/value": 8.0,
    "T/units": "K",
}


def electrons():
    random, count = np.random.default_rng(1), 3000
    fields = {f"position/{axis}": random.random(count).astype("f4") for axis in "xyz"}
    fields["positionOffset/x"] = random.integers(8, size=count).astype("i4")
    fields["heat"] = random.integers(-9, 30, count).astype("i2")
    fields["id"] = np.where(random.random(count) < 0.1, FILL, 2**60 + random.permutation(count))
    fields["kind"] = random.integers(-1, 2, count).astype("i1")
    return {f"electrons/{name}": values for name, values in fields.items()}


def ions():
    return {"ions/heat": np.arange(500.0)[::-1] % 37, "ions/z": np.arange(500, dtype="i4")}


PROBES = {"probe": np.array([3.0, 1, 2])}


def heat(fields):
    stored = fields["electrons/heat"]
    return np.where(np.isin(stored, [-9, 7]), np.nan, stored * -0.5 + 10)


def position(fields):
    x, y, z = (2 * fields[f"electrons/position/{axis}"].astype("f8") for axis in "xyz")
    return np.stack([x + 0.25 * fields["electrons/positionOffset/x"], y + 1, z], 1)


def ordered(fields, *keys):
    return where(fields, np.lexsort([*keys, *(fields[name] for name in sorted(fields))][::-1]))


def write(tap):
    fields = {
        name: np.array_split(values, tap.ranks)[tap.rank]
        for name, values in (electrons() | ions() | PROBES).items()
    }
    fields["T"] = Patch(np.arange(4.0), slice(2 * tap.rank, 2 * tap.rank + 2))
    tap.write(0, fields, ATTRS)


def configure(job, more="", **services):
    text = '[service.all]\ninput = "atoms"\n'
    for name, keys in services.items():
        text += f"[service.{name}]\n{keys}\n" + 'input = "all"\n' * ("input =" not in keys)
    job.configure(text + more)


def attributes(file):
    """Those of fields and groups, by their full names."""
    found = set(file.attrs)
    file.visititems(lambda path, item: found.update(f"{path}/{name}" for name in item.attrs))
    return {name for name in found if "/" in name and not name.startswith("ds/")}


def of(*groups):
    return {name for name in ATTRS if name.split("/")[0] in groups}


def test_sort_and_top(job):
    configure(
        job,
        by_heat='group = "electrons"\nsort = ["heat", "mass"]\nworkers = 2',
        by_id='sort = { by = ["id"], descending = true }\nworkers = 2',
        by_probe='sort = "probe"',
        far='top = { field = "position[0]", count = 5 }',
        hot='input = "atoms"\ngroup = "electrons"\ntop = { field = "heat", count = 200 }',
    )
    job.run(write)
    fields = electrons()
    file = job.step("by_heat", 0)
    assert_fields(file, ordered(fields, heat(fields)))
    assert attributes(file) == of("electrons") and file.attrs["time"] == 0.5

    ids = fields["electrons/id"]
    assert_fields(job.step("by_id", 0), ordered(fields, ids == FILL, -ids) | ions() | PROBES)
    assert attributes(job.step("by_id", 0)) == of("electrons", "ions")
    assert_fields(job.step("by_probe", 0), fields | ions() | {"probe": np.array([1.0, 2, 3])})
    far = where(ordered(fields, -position(fields)[:, 0]), slice(5))
    assert_fields(job.step("far", 0), far | ions() | PROBES)
    assert_fields(job.step("hot", 0), where(ordered(fields, -heat(fields)), slice(200)))
    job.command("ds", "verify", "out")


def many():
    return {"electrons/key": np.random.default_rng(0).permutation(600_000).astype("i4")}


def write_many(tap):
    tap.write(0, many() | ions())


def test_other_groups_pass_through_a_sort_of_several_blocks(job):
    configure(job, by_key='sort = "key"\nworkers = 2')
    job.run(write_many, 1)
    assert_fields(job.step("by_key", 0), {"electrons/key": np.arange(600_000, dtype="i4")} | ions())


def test_partition_and_deposit(job):
    box = "lo = [0, 1, 0], hi = [4, 3, 2], cells = [4, 2, 5]"
    configure(
        job,
        kinds='partition = { key = "kind" }\nworkers = 2',
        halves='group = "electrons"\n'
        'partition = { position = "position", lo = 0, hi = 4, cells = 2 }',
        grids=f"""workers = 2\ndeposit = {{ position = "position", {box}, shape = "nearest", \
            weights = ["mass", "heat", "electrons/position/z"] }}""",
    )
    job.run(write)
    fields = electrons()
    kind, x = fields["electrons/kind"], position(fields)
    for part, value in ("outside", -1), (0, 0), (1, 1):
        assert_fields(job.step(f"kinds.{part}", 0), ordered(where(fields, kind == value)))
        assert attributes(job.step(f"kinds.{part}", 0)) == of("electrons")
    file = job.step("kinds", 0)
    listed = {"part": np.arange(-1, 2), "count": np.bincount(kind + 1)}
    assert_fields(file, listed | ions() | PROBES)
    assert attributes(file) == of("ions") | {"part/_FillValue"}
    for part in 0, 1:
        assert_fields(job.step(f"halves.{part}", 0), ordered(where(fields, x[:, 0] // 2 == part)))

    file = job.step("grids", 0)
    weights = {
        "count": None,
        "mass": np.full(len(x), 1.5),
        "heat": heat(fields),
        "position/z": x[:, 2],
    }
    for name, weight in weights.items():
        grid = file[f"electrons/{name}"]
        expected, _ = np.histogramdd(x, [4, 2, 5], [(0, 4), (1, 3), (0, 2)], weights=weight)
        np.testing.assert_allclose(grid, expected, rtol=1e-13)
        assert list(grid.attrs["origin"]) == [0.5, 1.5, 0.2]
        assert list(grid.attrs["spacing"]) == [1, 1, 0.4] and grid.attrs["dimensions"] == b"x y z"
    geometry = itertools.product(weights, ["origin", "spacing", "dimensions"])
    assert attributes(file) == {f"electrons/{grid}/{name}" for grid, name in geometry}


def write_one(tap):
    tap.write(0, {"x": np.array([[101.0, 105, 109]])})


def test_a_deposit_lies_where_its_records_do(job):
    box = "lo = [100, 100, 100], hi = [110, 110, 110], cells = [10, 10, 10]"
    configure(job, grid=f'deposit = {{ position = "x", shape = "nearest", {box} }}')
    job.run(write_one, 1)
    job.command("ds", "convert", "out", "--to", "vtkhdf", "--service", "grid")
    with h5py.File(next(job.out.glob("vtkhdf/grid/*.vtkhdf"))) as file:
        image = file["VTKHDF"]
        # VTK's first index is the fastest.
        index = np.argwhere(image["PointData/count"][...])[0, ::-1]
        along = image.attrs["Direction"].reshape(3, 3) @ (index * image.attrs["Spacing"])
        assert list(image.attrs["Origin"] + along) == [101.5, 105.5, 109.5]


def query(job, condition, *options, status=0):
    command = ["ds", "query", "out", condition, "--records", *options]
    done = subprocess.run(command, cwd=job.folder, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return list(csv.DictReader(done.stdout.splitlines())), done.stderr


def test_index_and_query(job):
    configure(
        job, indexed='index = ["heat", "position"]\nworkers = 2', ions='group = "ions"\nindex = "z"'
    )
    job.run(write)
    fields = electrons()
    assert_fields(job.step("indexed", 0), fields | ions() | PROBES | {"T": np.arange(4.0)})
    assert_fields(job.step("ions", 0), ions())
    assert attributes(job.step("ions", 0)) == of("ions")

    x, heats, ids = position(fields), heat(fields), fields["electrons/id"]
    for condition, holds in {
        "electrons/heat > 12": heats > 12,
        "not (heat > -3) and kind == 1": (heats <= -3) & (fields["electrons/kind"] == 1),
        "position[0] > 3 and position/y / mass < 1": (x[:, 0] > 3) & (x[:, 1] / 1.5 < 1),
        "electrons/heat == max(electrons/heat)": heats == np.nanmax(heats),
    }.items():
        for service in "all", "indexed":
            rows, said = query(job, condition, "--service", service)
            assert ("scanned" in said) == (service == "all") and 0 < len(rows) == holds.sum()
            for name, values in ("heat", heats), ("position/x", x[:, 0]):
                printed = [float(row[f"electrons/{name}"]) for row in rows]
                np.testing.assert_array_equal(printed, values[holds])
            names = ["nan" if each == FILL else str(each) for each in ids[holds]]
            assert [row["electrons/id"] for row in rows] == names

    assert "electrons or ions; choose one with --group" in query(job, "heat > 1", status=1)[1]
    assert "the groups are electrons, ions" in query(job, "1", "--group", "ion", status=1)[1]
    assert "'ions/z' is in 'ions', but" in query(job, "ions/z > electrons/id", status=1)[1]
    query(job, "heat > 35", "--group", "ions", "--service", "all", "-o", "some")
    with h5py.File(job.folder / "some/all/step-00000000.h5") as file:
        assert_fields(file, where(ions(), ions()["ions/heat"] > 35))
        assert attributes(file) == of("ions")
    query(job, "step == 0", "--service", "all", "-o", "every")
    with h5py.File(job.folder / "every/all/step-00000000.h5") as file:
        assert_fields(file, fields | ions() | PROBES)
    job.command("ds", "verify", "every")


def test_keys_that_do_not_fit(job):
    mistakes = {
        'sort = "heat"': "which group's 'heat' is meant: electrons or ions",
        'group = "ion"\nsort = "z"': "there is no group 'ion' (the groups are electrons, ions)",
        'group = "ions"\nsort = "kind"': "the input has no field 'kind'",
        'sort = ["kind", "id", "z"]': "'z' is in 'ions', but the other keys are in 'electrons'",
        'partition = { key = "electrons/heat" }': "'electrons/heat' is packed",
        'deposit = { position = "position", cells = 4 }': "periodic cell, so give 'lo' and 'hi'",
    }
    configure(job, **{f"s{n}": f"{keys}\nretries = 0" for n, keys in enumerate(mistakes)})
    said = job.run(write, status=1)
    for message in mistakes.values():
        assert message in said
    assert not list(job.out.glob("s*/*.h5"))


def test_other_stages_get_only_their_group(job):
    copy = "import shutil, sys; shutil.copy(*sys.argv[1:])"
    configure(
        job,
        sent='group = "ions"\nforward = "ions"',
        whole='forward = "whole"',
        seen=f'group = "ions"\nprogram = ["python3", "-c", "{copy}", "{{file}}", "seen.h5"]',
        a='keep = ["ions/z", "probe"]',
        b='keep = ["ions/heat", "electrons"]',
        joined='input = ["a", "b"]\ngroup = "ions"',
    )
    job.run(write)
    for folder, name, expected, groups in [
        ("ions", "sent", ions(), ["ions"]),
        (
            "whole",
            "whole",
            electrons() | ions() | PROBES | {"T": np.arange(4.0)},
            ["electrons", "ions", "T"],
        ),
    ]:
        job.command("ds", "recover", folder)
        with h5py.File(job.folder / folder / name / "step-00000000.h5") as file:
            assert_fields(file, expected)
            assert attributes(file) == of(*groups)
    with h5py.File(job.folder / "seen.h5") as file:
        assert_fields(file, ions())
    assert_fields(job.step("joined", 0), ions())


CELLS = {
    0: {"cell": [4.0, 6, 5]},
    1: {"cell_lo": [-1, 0, 2], "cell_hi": [3, 6, 7]},
    2: {"cell_lo": [0.0, 1, 0], "cell_hi": [5.0, 7, 4], "cell_tilt": [1.7, -0.9, 2.3]},
    3: {"cell_hi": [4.0, 6, 5], "cell_tilt": [1.1, 0, 0], "cell_periodic": [1, 1, 0]},
}


def scattered(step):
    random = np.random.default_rng(step)
    x = random.uniform([-3, -3, -1], [7, 9, 6], (400, 3))
    return {"id": np.arange(400), "x": x, "v": random.normal(0, 3, (400, 3))}


def write_cells(tap):
    for step, cell in CELLS.items():
        own = where(scattered(step), np.array_split(np.arange(400), tap.ranks)[tap.rank])
        tap.write(step, own, {name: np.array(value) for name, value in cell.items()})


def images(step):
    """The cell's bounds, its periodic axes, and many images of each record."""
    cell = CELLS[step]
    lo, hi = (
        np.array(cell.get("cell_lo", [0, 0, 0])),
        np.array(cell.get("cell_hi", cell.get("cell"))),
    )
    (lx, ly, lz), (xy, xz, yz) = hi - lo, cell.get("cell_tilt", [0, 0, 0])
    periodic = np.array(cell.get("cell_periodic", [1, 1, 1]), bool)
    counts = list(itertools.product(*(range(-4, 5) if wraps else [0] for wraps in periodic)))
    shifts = counts @ np.array([[lx, 0, 0], [xy, ly, 0], [xz, yz, lz]])
    return lo, hi, periodic, scattered(step)["x"][:, None] + shifts


def test_the_periodic_cell(job):
    nearest = 'shape = "nearest", lo = [1, 2, 0], hi = [3, 5, 3], cells = [2, 3, 2]'
    configure(
        job,
        box='input = "atoms"\noperators = ["std:periodic_box"]\n'
        "params = { lo = [3, -2, -1], hi = [4, 6, 5] }",
        whole='deposit = { position = "x", cells = [3, 4, 1] }\nworkers = 2',
        part=f'deposit = {{ position = "x", {nearest} }}',
        plain=f'deposit = {{ position = "x", {nearest}, periodic = false }}',
        speeds=f'deposit = {{ position = "v", {nearest} }}',
        regions='partition = { position = "x", cells = [2, 2, 1] }',
    )
    job.run(write_cells)
    for step in CELLS:
        fields, (lo, hi, periodic, x) = scattered(step), images(step)
        inside = ((x >= [3, -2, -1]) & (x < [4, 6, 5])).all(2).any(1)
        assert_fields(job.step("box", step), where(fields, inside))
        for name, points in (
            ("part", x.reshape(-1, 3)),
            ("plain", fields["x"]),
            ("speeds", fields["v"]),
        ):
            expected, _ = np.histogramdd(points, [2, 3, 2], [(1, 3), (2, 5), (0, 3)])
            np.testing.assert_array_equal(job.step(name, step)["count"], expected)

        # Each image gives to the cells whose centres are within a cell of it.
        shares = []
        for d, cells in enumerate([3, 4, 1]):
            scaled = (x[..., d] - lo[d]) / (hi[d] - lo[d]) * cells - 0.5
            scaled = scaled if periodic[d] else scaled.clip(0, cells - 1)
            shares.append((1 - abs(scaled[..., None] - np.arange(cells))).clip(0))
        grid = job.step("whole", step)["count"]
        np.testing.assert_allclose(grid, np.einsum("rix,riy,riz->xyz", *shares), rtol=1e-12)
        np.testing.assert_allclose(grid.attrs["origin"], lo + (hi - lo) / [6, 8, 2])

        own = x[(((x >= lo) & (x < hi)) | ~periodic).all(2)]
        region = (own[:, :2] >= (lo + hi)[:2] / 2) @ [2, 1]
        assert list(job.step("regions", step)["part"]) == [0, 1, 2, 3]
        for part in range(4):
            assert_fields(job.step(f"regions.{part}", step), where(fields, region == part))


@pytest.mark.parametrize(
    "cell, message",
    [
        (
            {"cell": [1.0, 2, 3], "cell_hi": [1.0, 2, 4]},
            "'cell' is [1, 2, 3], but 'cell_hi' is [1, 2, 4]",
        ),
        ({"cell_lo": [0.0, 3, 0], "cell_hi": [1.0, 2, 4]}, "no length along y"),
    ],
)
def test_a_cell_that_contradicts_itself(job, cell, message):
    name = save(job, "in.h5", {"x": np.zeros((2, 3))}, **cell)
    assert message in job.command("dsc", "std:periodic_box", "--against", name, status=1)


EDGES = np.array([[10.0, 0, 0], [4, 10, 0], [0, 4, 10]])
INSIDE = np.random.default_rng(3).random((2000, 3)) @ EDGES


def write_a_leaning_slab(tap):
    cell = {"cell_hi": [10.0] * 3, "cell_tilt": [4.0, 0, 4], "cell_periodic": [0, 1, 1]}
    tap.write(0, {"x": INSIDE, "v": -INSIDE}, cell)


def test_an_open_axis_has_room_for_the_images_along_the_others(job):
    job.configure(
        "[service.slab]\ninput = 'atoms'\n"
        "deposit = { position = 'x', cells = [7, 1, 1], shape = 'nearest' }\n"
        "[service.speeds]\ninput = 'atoms'\ndeposit = { position = 'v', cells = [5] }"
    )
    assert "so give 'lo' and 'hi'" in job.run(write_a_leaning_slab, 1, status=1)
    count = job.step("slab", 0)["count"]
    x = INSIDE[:, 0] - 4 * (INSIDE[:, 1] >= 10)
    edges = count.attrs["origin"][0] + count.attrs["spacing"][0] * (np.arange(8) - 0.5)
    assert edges[0] <= x.min() < 0
    assert count[...].ravel().tolist() == np.histogram(x, edges)[0].tolist()
