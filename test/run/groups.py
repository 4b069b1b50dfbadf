# Several sets of records in one stream, against NumPy.

import json

import dataservices as ds
import numpy as np
import pytest
from harness import assert_fields, joined
from stages import build

RANKS = 3
STEPS = [0, 1, 2, 3]

HOT = """
    input { double momentum[3]; double mass; attr double charge; }
    output { double energy; }
    feature moments energies;
    record {
      output.energy = input.charge + (input.momentum[0] * input.momentum[0]
                                      + input.momentum[2]) / input.mass;
      observe(energies, output.energy);
      if (input.momentum[0] > 0) emit();
    }"""
DOUBLE = """
    input { double momentum[3]; } output { double momentum[3]; }
    record { for (int i = 0; i < 3; i++) output.momentum[i] = 2 * input.momentum[i]; emit(); }"""
MASS = {"electrons": 0.5, "ions": 8.0}
CHARGE = {"electrons": -1.0, "ions": 2.0}
ATTRS = {
    "charge": 100.0,
    **{f"{name}/mass/value": mass for name, mass in MASS.items()},
    **{f"{name}/charge": charge for name, charge in CHARGE.items()},
    **{f"{name}/momentum/units": "kg m/s" for name in MASS},
}


def species(name, rank, step):
    random = np.random.default_rng([rank, step, len(name)])
    count = 0 if (name, rank) == ("ions", 1) else int(random.integers(600, 1200))
    fields = {f"{name}/momentum/{axis}": random.normal(size=count) for axis in "xyz"}
    return fields | {f"{name}/id": np.arange(count) + 10**6 * rank}


def block(rank, step):
    probes = {"probe": np.arange(rank + 2.0), "site": np.arange(rank + 2, dtype="i2")}
    return species("electrons", rank, step) | probes | species("ions", rank, step)


def whole(step, group=""):
    fields = joined([block(rank, step) for rank in range(RANKS)])
    return {name: array for name, array in fields.items() if name.startswith(group)}


def hot(name, step):
    fields = whole(step, name)
    x, z = fields[f"{name}/momentum/x"], fields[f"{name}/momentum/z"]
    fields[f"{name}/energy"] = CHARGE[name] + (x * x + z) / MASS[name]
    return {field: array[x > 0] for field, array in fields.items()}


def write(tap):
    for step in STEPS:
        tap.write(step, block(tap.rank, step), ATTRS if step == 0 else {"charge": 100.0})
        tap.flush()


def write_without_empty_groups(tap):
    for step in STEPS:
        fields = {name: array for name, array in block(tap.rank, step).items() if len(array)}
        tap.write(step, fields, ATTRS)


def service(name, *lines, source="atoms"):
    return "\n".join([f"[service.{name}]", f"input = '{source}'", *lines, ""])


SERVICES = (
    service("all")
    + service("electrons", "group = 'electrons'", "operators = ['hot.ds']")
    + service("ions", "group = 'ions/'", "operators = ['hot.ds']", "keep = ['momentum', 'energy']")
    + service("only", "group = 'ions'")
)


def assert_services(job):
    for step in STEPS:
        assert_fields(job.step("all", step), whole(step))
        assert_fields(job.step("only", step), whole(step, "ions"))
        assert_fields(job.step("electrons", step), hot("electrons", step))
        ions = hot("ions", step)
        del ions["ions/id"]
        file = job.step("ions", step)
        assert_fields(file, ions)
        seen = len(whole(step)["ions/id"])
        assert file["ds/operators/hot/features/energies/count"][()] == seen
        assert file["ds/blocks"]["seen"].sum() == seen
        assert file["ions/momentum"].attrs["units"] == b"kg m/s"
        assert file["ions"].attrs["mass/value"] == 8
        assert not [name for name in file.attrs if "/" in name]
    job.command("ds", "verify", "out")


@pytest.mark.quick
@pytest.mark.parametrize(
    "staging",
    ["", "stagers = 2", "stagers = 3\nfiles = 'per-stager'", "transport = 'fabric'"],
)
def test_each_group_has_its_own_count_and_services(job, staging):
    job.configure(f"[staging]\n{staging}\n{SERVICES}", hot=HOT)
    job.run(write, RANKS)
    assert_services(job)
    rows = job.step("all", 2)["ds/records/ions/momentum/y"][...]
    counts = [len(block(rank, 2)["ions/id"]) for rank in (0, 2)]
    assert rows.tolist() == [[0, 0, counts[0]], [2, counts[0], counts[1]]]


def test_groups_are_recovered_from_logs(job):
    job.configure("[tap]\nmethod = 'log'\n" + SERVICES, hot=HOT)
    job.command(*job.application(write_without_empty_groups, RANKS))
    job.command("ds", "apply", "hot.ds", "out", "--group", "ions", "-o", "again")
    job.command("ds", "recover", "out")
    assert_services(job)
    job.out = job.folder / "again"
    assert_fields(job.step("hot", 3), hot("ions", 3))


def test_a_rank_need_not_put_a_group_that_it_has_none_of(job):
    job.configure("[staging]\nstagers = 3\n" + SERVICES, hot=HOT)
    job.run(write_without_empty_groups, RANKS)
    assert_services(job)


def test_a_chain_is_split_within_its_group(job):
    lines = "group = 'ions'", "operators = ['hot.ds', 'double.ds']", "place = 'split:hot'"
    job.configure(service("both", *lines), hot=HOT, double=DOUBLE)
    job.run(write, RANKS)
    for step in STEPS:
        ions = hot("ions", step)
        momentum = [ions.pop(f"ions/momentum/{axis}") for axis in "xyz"]
        file = job.step("both", step)
        assert_fields(file, ions | {"ions/momentum": 2 * np.stack(momentum, 1)})
        assert file["ds"].attrs["placement"] == b"split:hot"
        assert "units" not in file["ions/momentum"].attrs


def test_stages_commands_and_readers_know_groups(job):
    job.configure(
        service("all")
        + service("electrons", "group = 'electrons'", "operators = ['hot.ds']", source="all")
        + service("ions", "group = 'ions'", source="all")
        + "[service.both]\ninput = ['electrons', 'ions']\n",
        hot=HOT,
    )
    job.run(write, RANKS)
    assert_fields(job.step("both", 1), hot("electrons", 1) | whole(1, "ions"))
    assert job.step("both", 1)["ions"].attrs["mass/value"] == 8

    fields = whole(3)
    with ds.Reader(job.out, "all")[3] as step:
        assert list(step) == sorted(fields)
        assert step.records == sum(len(fields[n]) for n in ("probe", "ions/id", "electrons/id"))
        assert np.array_equal(step["ions/momentum/z"], fields["ions/momentum/z"])
        assert step.attrs["ions/momentum/units"] == "kg m/s"
        result = ds.compile(job.folder / "hot.ds", group="ions")(step, {"charge": 0.0})
        assert np.array_equal(result["ions/energy"], hot("ions", 3)["ions/energy"])

    top = max(whole(step)["ions/momentum/x"].max() for step in STEPS)
    query = f"max(ions/momentum/x)/2 == {top / 2!r}"
    listed = json.loads(job.command("ds", "query", "out", query, "--json"))["steps"]
    steps = {entry["step"] for entry in listed}
    assert steps == {step for step in STEPS if whole(step)["ions/momentum/x"].max() == top}

    job.command("ds", "apply", "hot.ds", "out/all", "--group", "ions", "-o", "again")
    job.command("ds", "apply", "--like", "again/hot", "out/all", "-o", "alike")
    for folder in "again", "alike":
        job.out = job.folder / folder
        assert_fields(job.step("hot", 2), hot("ions", 2))

    fresh = job.another("fresh")
    fresh.command("ds", "init", "../out/ions/step-00000002.h5", "--stream", "atoms")
    assert 'group = "ions"' in (fresh.folder / "ds.toml").read_text()
    fresh.run(write, RANKS)
    assert 0 < len(fresh.step("first", 2)["ions/id"]) < len(whole(2)["ions/id"])


def pause_and_write(tap):
    for step in STEPS:
        tap.write(step, block(tap.rank, step), ATTRS)
        tap.flush()
        if step == 0:
            tap.meet("pushed")


def test_a_service_is_pushed_onto_a_group(job):
    job.configure(service("all"), hot=HOT)
    job.start(pause_and_write, RANKS)
    job.await_ranks("pushed", RANKS)
    assert "electrons or ions" in job.command("ds", "push", "out", "hot", "hot.ds", status=1)
    refusal = job.command("ds", "push", "out", "hot", "hot.ds", "--group", "ion", status=1)
    assert "did you mean 'ions'" in refusal
    ds.Job(job.out).push("hot", job.folder / "hot.ds", group="ions")
    job.release("pushed")
    job.finish()
    assert_fields(job.step("hot", 3), hot("ions", 3))


@pytest.mark.parametrize("stagers", [1, 2])
def test_an_unknown_group_is_an_error_and_the_blocks_are_kept(job, stagers):
    job.configure(f"[staging]\nstagers = {stagers}\n" + service("lost", "group = 'protons'"))
    output = job.run(write, RANKS, status=1)
    assert "there is no group 'protons' (the groups are electrons, ions)" in output
    assert not job.path("lost", 0).exists()
    job.command(
        "ds",
        "apply",
        "std:every_nth",
        "-Dn=1",
        "out",
        "--input=atoms",
        "--group",
        "ions",
        "-o",
        "saved",
    )
    job.out = job.folder / "saved"
    assert_fields(job.step("every_nth", 1), whole(1, "ions"))


def test_operators_run_where_all_their_inputs_are():
    fields = block(0, 0) | {"ions/state": np.arange(len(block(0, 0)["ions/id"]))}
    result = ds.compile(
        "input { long state; long id; } record { if (input.state + input.id < 5) emit(); }"
    )(fields)
    assert result["ions/id"].tolist() == [0, 1, 2]
    assert np.array_equal(result["electrons/id"], fields["electrons/id"])

    bound = ds.compile("std:magnitude", bind={"v": "ions/momentum"}, keep=["magnitude", "probe"])(
        fields
    )
    momentum = np.stack([fields[f"ions/momentum/{axis}"] for axis in "xyz"])
    assert set(bound) == {"ions/magnitude", "probe"}
    assert np.allclose(bound["ions/magnitude"], np.linalg.norm(momentum, axis=0), rtol=1e-15)

    with pytest.raises(ds.Error, match="unclear which group .*: electrons or ions"):
        ds.compile("std:magnitude", bind={"v": "momentum"})(fields)
    with pytest.raises(ds.Error, match="unclear which group .*: electrons or ions"):
        ds.compile("std:every_nth")(species("ions", 0, 0) | species("electrons", 0, 0))
    with pytest.raises(ds.Error, match="no field 'ions/probe'"):
        ds.compile("input { double probe; } record { if (input.probe) emit(); }", group="ions")(
            fields
        )


def test_a_position_has_its_offset_and_unit():
    fields = {f"e/position/{axis}": np.arange(4, dtype="f4") + n for n, axis in enumerate("xyz")}
    fields["e/positionOffset/x"] = np.array([0, 10, 20, 30], "i4")
    attrs = {f"e/position/{axis}/unitSI": 0.5 for axis in "xyz"} | {
        "e/positionOffset/x/unitSI": 2.0,
        "e/positionOffset/y/value": 3,
        "e/positionOffset/y/unitSI": 2.0,
        "e/positionOffset/z/value": 0.0,
    }
    copy = """input { double position[3]; } output { double at[3]; }
              record { for (int i = 0; i < 3; i++) output.at[i] = input.position[i]; emit(); }"""
    result = ds.compile(copy, keep=["at", "position"])(fields, attrs)
    i = np.arange(4)
    assert (
        result["e/at"].tolist()
        == np.stack([i / 2 + 20 * i, (i + 1) / 2 + 6, i / 2 + 1], 1).tolist()
    )
    assert set(result) == {"e/at", *fields}


@pytest.mark.parametrize(
    "fields, words",
    [
        ({"a/x": [1, 2], "a/y": [1]}, "'a/y' has 1 record, but 'a/x' has 2"),
        ({"a": [1], "a/y": [1]}, "cannot lie below 'a'"),
        ({"a/b/c": [1], "a/b": [1]}, "name of a group"),
        ({"a//b": [1]}, "a name on each side"),
        ({"/a": [1]}, "a name on each side"),
        ({"a/../b": [1]}, "starts with '.'"),
        ({"ds/blocks": [1]}, "step files reserve"),
    ],
)
def test_names_that_cannot_be_paths_are_refused(fields, words):
    with pytest.raises(ds.Error, match=words):
        ds.compile("std:every_nth")(fields)


def leave_out_the_ungrouped(tap):
    tap.write(0, {"ions/x": [1.0, 30.0]} | ({} if tap.rank else {"x": [2.0, 20.0]}))


def charge_on_one_rank(tap):
    tap.write(0, {"ions/x": [1.0]}, {"charge": 1.0} | ({} if tap.rank else {"ions/charge": 2.0}))


@pytest.mark.parametrize("stagers", [1, 2])
@pytest.mark.parametrize(
    "application, words",
    [
        (
            leave_out_the_ungrouped,
            "rank 1 has its inputs in 'ions', but rank 0 has its inputs in no",
        ),
        (charge_on_one_rank, "'ions/charge': rank 0 has 2, but rank 1 has none"),
    ],
)
def test_ranks_must_run_an_operator_alike(job, stagers, application, words):
    attribute = "attr double charge;" * (application is charge_on_one_rank)
    job.configure(
        f"[staging]\nstagers = {stagers}\n" + service("far", "operators = ['far.ds']"),
        far=f"input {{ double x; {attribute} }} record {{ if (input.x > 10) emit(); }}",
    )
    assert words in job.run(application, status=1)
    assert job.logs() and not job.path("far", 0).exists()


FIELD = np.arange(24.0).reshape(2, 3, 4)


def write_a_mesh_too(tap):
    mesh = ds.Grid(FIELD[tap.rank : tap.rank + 1], shape=FIELD.shape, offset=[tap.rank, 0, 0])
    tap.write(0, species("ions", 2 * tap.rank, 0) | {"E/x": mesh})


def test_selecting_cells_leaves_the_groups_as_records(job):
    selection = "operators = ['std:threshold']", "bind = { value = 'E/x' }", "params = { lo = 9 }"
    job.configure("[staging]\nstagers = 2\n" + service("hot", *selection))
    job.run(write_a_mesh_too)
    with ds.Reader(job.out, "hot")[0] as step:
        assert {step.kind(name) for name in step} == {"records"}
        assert step["E/x"].tolist() == list(range(9, 24))
        assert np.array_equal(step["ions/id"], whole(0)["ions/id"])
    job.command("ds", "verify", "out")


def test_a_new_position_has_no_offset_left():
    fields = {f"e/{name}/{axis}": [1.0] for name in ("position", "positionOffset") for axis in "xy"}
    attrs = {f"{name}/unitSI": 1.0 for name in fields}
    result = ds.compile("std:to_float", group="e", bind={"value": "position/x"})(fields, attrs)
    assert result["e/position/x"] == 2 and "e/positionOffset/x" not in result
    assert result.attrs["e/positionOffset/x/value"] == 0 and result["e/positionOffset/y"] == 1
    with pytest.raises(ds.Error, match="'e/positionOffset/x', which is part of 'e/position/x'"):
        ds.compile("std:to_float", group="e", bind={"value": "positionOffset/x"})(fields, attrs)


def test_an_output_does_not_delete_a_group():
    source = "input { double probe; } output { double ions; } "
    with pytest.raises(ds.Error, match="name of the group of 'ions/"):
        ds.compile(source + "record { output.ions = input.probe; emit(); }")(block(0, 0))


def test_a_plugin_is_given_only_its_group(job):
    path = build(job, "put_back.so", "put_back.c", "cc", "-shared", "-fPIC")
    lines = "group = 'ions'", f"plugin = '{path}'"
    job.configure(
        service("all")
        + service("own", *lines, "options.field = 'ions/id'", source="all")
        + service("live", *lines, "options.field = 'ions/id'")
        + service("other", *lines, "options.field = 'electrons/id'", source="all")
    )
    assert "there is no field 'electrons/id' (there are ions/" in job.run(write, RANKS, status=1)
    for name in "own", "live":
        for step in STEPS:
            ids, file = whole(step)["ions/id"], job.step(name, step)
            assert_fields(file, {"ions/id": ids[::2][: len(ids) // 2]})
            assert dict(file["ions"].attrs) == {"charge": 2, "mass/value": 8}
            assert not [each for each in file.attrs if "/" in each]
