# Operators on the cells of grids, against NumPy.

import numpy as np
import pytest
from dataservices import Array
from harness import Patch, assert_fields, atoms, divide, in_box, joined, save

RANKS = 3
SHAPE = (12, 21, 70)
BOXES = divide(SHAPE, 5, RANKS)

OPERATORS = {
    "energy": """
        input { double T; float rho; long cell[3]; }
        output { double e; int where[2]; }
        feature moments all;
        record {
          output.e = input.T * input.rho;
          output.where[0] = input.cell[0];
          output.where[1] = input.cell[2] - input.cell[1];
          observe(all, input.T);
          if (input.T < 0) { emit(); return; }
          emit();
        }""",
    "hot": "input { double T; } record { if (input.T > 0.9) emit(); }",
    "laplace": """
        input { double T; } output { double L; }
        #define AT(z, y, x) neighbor(input.T, z, y, x)
        record {
          output.L = AT(-1,0,0) + AT(1,0,0) + AT(0,-1,0) + AT(0,1,0) + AT(0,0,-2) + AT(1,1,1)
                     - 6 * input.T;
          emit();
        }""",
    "centred": """
        input { double T; } output { double d; }
        block {
          double top = 0;
          for (long i = 0; i < element_count; i++) top = fmax(top, input.T[i]);
          for (long i = 0; i < element_count; i++) {
            output.d = (neighbor(input.T[i], 0, 0, 1) - input.T[i]) / top;
            emit(i);
          }
        }""",
    "peaks": """
        input { double T; }
        block {
          for (long i = 0; i < element_count; i++)
            if (input.T[i] > 2 * neighbor(input.T[i], 0, 1, 0)) emit(i);
        }""",
}

SERVICES = {
    "energy": "operators = ['energy.ds']",
    "hot": "operators = ['hot.ds']\nkeep = ['rho']",
    "laplace": "operators = ['laplace.ds']\nkeep = ['L']",
    "centred": "operators = ['centred.ds']\nkeep = ['d']",
    "peaks": "operators = ['hot.ds', 'peaks.ds']\nkeep = ['T']",
    "plane": "operators = ['energy.ds', 'laplace.ds']\nslice = '1::3, 7, :'\nkeep = ['where', 'L']",
    "sparse": "operators = ['hot.ds']\nslice = '::2, 3:, 1::5'\nkeep = ['T']",
    "corner": "operators = ['std:box']\nbind = { x = 'cell' }\nkeep = ['T']\n"
    "params = { lo = [1, 2, 3], hi = [4, 5, 60] }",
    "half": "operators = ['std:to_half']\nbind = { value = 'T' }\nkeep = ['T']",
}

random = np.random.default_rng(1)
T, RHO = random.random(SHAPE), random.random(SHAPE).astype("f4")
CELL = np.moveaxis(np.indices(SHAPE, "i4"), 0, -1)


def write_fields(tap):
    own = BOXES[tap.rank]
    tap.write(
        0, {"T": [Patch(T, box, 2) for box in own], "rho": [Patch(RHO, box, 0, 1) for box in own]}
    )


def shifted(*offsets, mode="wrap"):
    index = tuple(slice(2 + o, 2 + o + n) for o, n in zip(offsets, SHAPE))
    return np.pad(T, 2, mode)[index]


def laplacian(mode="wrap"):
    total = 0
    for offsets in (-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -2), (1, 1, 1):
        total = total + shifted(*offsets, mode=mode)
    return total - 6 * T


def records(mask, **fields):
    """In rank order, then patch order, then C order."""
    boxes = [box for own in BOXES for box in own]
    fields["cell"] = CELL
    return joined([{name: a[box][mask[box]] for name, a in fields.items()} for box in boxes])


def only(index):
    mask = np.zeros(SHAPE, bool)
    mask[index] = True
    return mask


def expected(mode):
    where = np.stack([CELL[..., 0], CELL[..., 2] - CELL[..., 1]], -1)
    top = np.zeros(SHAPE)
    for own in BOXES:
        for box in own:
            top[box] = max(T[each].max() for each in own)
    return {
        "energy": {"T": T, "rho": RHO, "e": T * RHO, "where": where},
        "hot": records(T > 0.9, rho=RHO),
        "laplace": {"L": laplacian(mode)},
        "centred": {"d": (shifted(0, 0, 1, mode=mode) - T) / top},
        "peaks": records((T > 0.9) & (2 * shifted(0, 1, 0, mode=mode) < T), T=T),
        "plane": {"where": where[1::3, 7], "L": laplacian(mode)[1::3, 7]},
        "sparse": records((T > 0.9) & only(np.s_[::2, 3:, 1::5]), T=T),
        "corner": records(only(np.s_[1:4, 2:5, 3:60]), T=T),
        "half": {"T": T.astype("f2")},
    }


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(("", "tap"), marks=pytest.mark.quick),
        ("", "stager"),
        ("tap.method = 'log'", "tap"),
        ("tap.buffer = '1KiB'", "tap"),
    ],
)
def test_every_route_gives_what_numpy_does(job, case):
    services = [
        f"[service.{name}]\ninput = 'atoms'\nplace = '{case[1]}'\n{text}\n"
        for name, text in SERVICES.items()
    ]
    job.configure(case[0] + "\n" + "".join(services), **OPERATORS)
    job.run(write_fields, RANKS)
    for name, fields in expected("wrap").items():
        assert_fields(job.step(name, 0), fields)
    moments = job.step("energy", 0)["ds/operators/energy/features/all"]
    assert (moments["count"][()], moments["max"][()]) == (T.size, T.max())
    assert np.isclose(moments["sum"][()], T.sum(), rtol=1e-13)
    blocks = job.step("hot", 0)["ds/blocks"]
    assert (blocks["seen"].sum(), blocks["kept"].sum()) == (T.size, (T > 0.9).sum())
    job.command("ds", "verify", "out")


def test_apply_finds_neighbours_in_the_stored_grid(job):
    """Without the ghosts, past the grid's edge the nearest cell is read."""
    job.configure("", **OPERATORS)
    job.run(write_fields, RANKS)
    wanted = expected("edge")
    for name, words in {
        "energy": ["energy.ds"],
        "laplace": ["laplace.ds", "--keep", "L"],
        "centred": ["centred.ds", "--keep", "d"],
        "peaks": ["hot.ds", "peaks.ds", "--keep", "T"],
        "sparse": ["hot.ds", "--slice", "::2, 3:, 1::5", "--keep", "T"],
    }.items():
        job.command(
            "ds", "apply", "--ignore-ghosts", *words, "out/atoms", "-o", "out", "--service", name
        )
        assert_fields(job.step(name, 0), wanted[name])


def test_apply_to_another_programs_grids(job):
    job.configure("", hot=OPERATORS["hot"], laplace=OPERATORS["laplace"])
    axes = {"x": np.arange(70.0), "y": np.arange(21.0)}
    save(job, "cube.h5", {"T": T.astype(">f8")} | axes)
    job.command("ds", "apply", "laplace.ds", "cube.h5", "-o", "out")
    assert_fields(job.step("laplace", 0), {"T": T, "L": laplacian("edge")} | axes)
    job.command("ds", "apply", "hot.ds", save(job, "flat.h5", {"T": T[0]}), "--grids", "-o", "out")
    hot = T[0] > 0.9
    assert_fields(job.step("hot", 0), {"T": T[0][hot], "cell": np.argwhere(hot).astype("i4")})


def write_mixed(tap):
    grid = Patch(T, np.s_[6 * tap.rank : 6 * tap.rank + 6], 1)
    tap.write(0, atoms(tap.rank, 0) | {"T": grid, "seed": Array([tap.rank])})


def test_what_an_operator_does_not_run_on_is_stored_as_it_is(job):
    job.configure(
        "[service.box]\ninput = 'atoms'\noperators = ['std:box']\n"
        "params = { lo = [0, 0, 0], hi = [0.5, 0.5, 0.5] }\n"
        "[service.hot]\ninput = 'atoms'\noperators = ['hot.ds']",
        hot=OPERATORS["hot"],
    )
    job.run(write_mixed)
    both, seed = joined([atoms(0, 0), atoms(1, 0)]), {"seed": np.array([0, 1])}
    assert_fields(job.step("box", 0), in_box(both) | seed | {"T": T})
    assert_fields(job.step("hot", 0), both | seed | {"T": T[T > 0.9], "cell": CELL[T > 0.9]})
    job.command("ds", "verify", "out")


@pytest.mark.parametrize(
    "case",
    [
        (
            "input { double T; double x[3]; } record { if (input.T > input.x[0]) emit(); }",
            "together",
        ),
        ("input { long seed; } record { if (input.seed) emit(); }", "'seed' is an array"),
        (
            "input { double T; } record { if (neighbor(input.T, 1, 0) > 0) emit(); }",
            "given 2 offsets",
        ),
        ("input { long id; } record { if (neighbor(input.id, 1)) emit(); }", "'id' is records"),
        (
            "input { double T; } record { if (neighbor(input.T, 2, 0, 0) > 0) emit(); }",
            "the patch [0:6, 0:21, 0:70] has a ghost width of 1 above it in dimension 0 "
            "(rank 0, step",
        ),
    ],
)
def test_mistakes_name_their_line_and_spare_other_services(job, case):
    services = "[service.bad]\ninput = 'atoms'\noperators = ['bad.ds']\n"
    services += "[service.hot]\ninput = 'atoms'\noperators = ['hot.ds']\nkeep = ['T']"
    job.configure(services, bad=case[0], hot=OPERATORS["hot"])
    said = job.run(write_mixed, status=1)
    assert "bad.ds:1:" in said and case[1] in said
    assert_fields(job.step("hot", 0), {"T": T[T > 0.9], "cell": CELL[T > 0.9]})
    assert job.logs()
