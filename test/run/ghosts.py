# A stencil has one result: on the stream, in a stage, and from a step file.

import dataservices as ds
import numpy as np
import pytest
from harness import Patch, assert_fields, divide
from stages import plugin

RANKS = 3
SHAPE = 9, 200, 400
T = np.random.default_rng(1).random(SHAPE)
BOXES = divide(SHAPE, 2, RANKS, cuts=2)
OFFSETS = (1, 0, 0), (0, -2, 0), (0, 0, 1), (-1, 1, -1)
SUM = " + ".join(f"neighbor(input.T, {z}, {y}, {x})" for z, y, x in OFFSETS)
STENCIL = "input { double T; } output { double d; }"
STENCIL += f"record {{ output.d = -input.T + {SUM}; emit(); }}"
RUN = "operators = ['d.ds']\nkeep = ['d']\n"
WHOLE = "\n[service.whole]\ninput = 'atoms'\n"
LIVE = f"\n[service.live]\ninput = 'atoms'\n{RUN}"
STAGE = f"\n[service.staged]\ninput = 'whole'\n{RUN}retries = 0\n"
APPLY = "ds", "apply", "d.ds", "--keep", "d", "-o", "out"
NOT_KEPT = "needs the ghost cells that the application put, and they were not kept"


def patch_of(box):
    """Its ghosts are stale, so nothing but they can give the result."""
    patch = Patch(-T, box, 2, 1)
    patch.data[2:-1, 2:-1, 2:-1] = T[box]
    return patch


def write_with_ghosts(tap):
    tap.write(0, {"T": [patch_of(box) for box in BOXES[tap.rank]]})


def stencil(padded):
    """`padded` has two ghosts below and one above."""

    def shifted(offsets):
        return padded[tuple(slice(2 + o, n - 1 + o) for o, n in zip(offsets, padded.shape))]

    return sum(map(shifted, OFFSETS), -shifted((0, 0, 0)))


def live_result():
    d = np.zeros(SHAPE)
    for box in sum(BOXES, []):
        d[box] = stencil(patch_of(box).data)
    return {"d": d}


NEAREST = {"d": stencil(np.pad(T, (2, 1), "edge"))}


@pytest.mark.parametrize(
    "case",
    [
        ("", ""),
        ("tap.method = 'log'", "compression = 'deflate'"),
        ("staging.stagers = 2", "vtkhdf = true"),
        ("staging = { stagers = 3, files = 'per-stager' }", ""),
    ],
)
def test_live_in_a_stage_by_apply_and_by_like(job, case):
    job.configure(case[0] + WHOLE + case[1] + LIVE + STAGE, d=STENCIL)
    job.run(write_with_ghosts, RANKS)
    assert_fields(job.step("whole", 0), {"T": T})
    job.command(*APPLY, "out/whole")
    job.command("ds", "apply", "--like", "out/live", "out/whole", "-o", "out", "--service", "like")
    for service in "live", "staged", "d", "like":
        assert_fields(job.step(service, 0), live_result())
    assert "0 problems" in job.command("ds", "verify", "out")


@pytest.mark.parametrize("services", [WHOLE + STAGE, WHOLE + "ghosts = true"])
def test_a_stage_or_the_setting_is_enough_to_keep_them(job, services):
    job.configure(services, d=STENCIL)
    job.run(write_with_ghosts, RANKS)
    job.command(*APPLY, "out/whole")
    assert_fields(job.step("d", 0), live_result())

    path, ghost = job.path("whole", 0), patch_of(BOXES[0][0]).data[0, 0, 0].tobytes()
    path.write_bytes(path.read_bytes().replace(ghost, bytes(8)))
    (job.out / ".ds/index").unlink()
    assert "'ds/ghosts/T/cells' is not as" in job.command("ds", "verify", "out", status=1)


@pytest.mark.parametrize("setting", ["", "staging.stagers = 2", "tap.method = 'log'"])
def test_ghosts_that_were_not_kept_are_an_error(job, setting):
    job.configure(setting + WHOLE, d=STENCIL)
    if "log" in setting:
        job.command(*job.application(write_with_ghosts, RANKS))
        assert NOT_KEPT in job.command(*APPLY[:-1], "from_logs", "out", status=1)
        job.command("ds", "recover", "out")
    else:
        job.run(write_with_ghosts, RANKS)
    assert "ghosts" not in job.step("whole", 0)["ds"]
    assert NOT_KEPT in job.command(*APPLY, "out/whole", status=1)
    job.command(*APPLY, "out/whole", "--ignore-ghosts")
    assert_fields(job.step("d", 0), NEAREST)
    try:
        ds.compile(STENCIL)(ds.Reader(job.out, "whole")[0])
    except ds.Error as error:
        assert "needs the ghost cells that 'T' was put with" in str(error)
    else:
        raise AssertionError("a stencil ran without its ghosts")


def write_with_records(tap):
    tap.write(
        0, {"T": patch_of(np.s_[3 * tap.rank : 3 * tap.rank + 3, :, :]), "x": np.ones((2, 3))}
    )


def test_no_service_that_passes_a_grid_on_forgets_that_it_had_ghosts(job):
    passers = {
        "kept": "input = 'atoms'\nkeep = ['T']",
        "rounded": "input = 'atoms'\noperators = ['std:to_float']\nbind = { value = 'T' }",
        "tagged": "input = 'whole'\noperators = ['std:tag']\nbind = { value = 'T' }",
        "both": "input = ['whole', 'kept']",
        "indexed": "input = 'whole'\nindex = 'x'",
    }
    services = "".join(f"[service.{name}]\n{text}\n" for name, text in passers.items())
    job.configure(WHOLE + "ghosts = true\n" + services + plugin(job, "native", "whole"), d=STENCIL)
    job.run(write_with_records, RANKS)
    for name in [*passers, "native"]:
        assert NOT_KEPT in job.command(*APPLY, f"out/{name}", status=1), name


def write_without_ghosts(tap):
    tap.write(0, {"T": [Patch(T, box) for box in BOXES[tap.rank]]})


def test_a_grid_that_was_put_without_ghosts_needs_none(job):
    passed = "\n[service.passed]\ninput = 'whole'\noperators = ['d.ds']\nkeep = ['T']"
    job.configure(WHOLE + passed + STAGE.replace("whole", "passed"), d=STENCIL)
    job.run(write_without_ghosts, RANKS)
    assert_fields(job.step("staged", 0), NEAREST)


@pytest.mark.parametrize(
    "case",
    [
        (LIVE, "'ghosts' is for a service that stores its stream whole"),
        (WHOLE + "[service.copy]\ninput = 'whole'\n", "so 'ghosts' cannot apply to it"),
    ],
)
def test_the_setting_is_refused_where_it_would_do_nothing(job, case):
    job.configure(case[0] + "ghosts = true", d=STENCIL)
    assert case[1] in job.command("ds", "run", "--", "true", status=1)
