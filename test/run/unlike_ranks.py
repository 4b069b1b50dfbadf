# Ranks that differ in their attributes get each its own result, or an error.

import dataservices as ds
import numpy as np
import pytest
from harness import Patch, assert_fields

RANKS = 5
SETTINGS = ["", "staging.stagers = 2", "tap.method = 'log'"]
ALL = "\n[service.all]\ninput = 'atoms'\n"
# With two stagers, `shift` differs only between them, and `gain` only within one's ranks.
SHIFTS, GAINS = [1.0, 1.0, 1.0, 7.0, 7.0], [2, 3, 2, 2, 2]
SHIFT = """input { double k; attr double shift, gain; } output { double y; }
           record { output.y = input.gain * input.k + input.shift; emit(); }"""


def write_own_values(tap):
    attrs = {"shift": SHIFTS[tap.rank], "gain": np.int32(GAINS[tap.rank])}
    tap.write(0, {"k": np.arange(3.0)}, attrs)


@pytest.mark.parametrize("setting", SETTINGS)
def test_an_operator_reads_its_own_ranks_attribute_wherever_it_runs(job, setting):
    inputs = {"live": "'atoms'", "stage": "'all'", "later": "'indexed'"}
    job.configure(
        f"{setting}{ALL}[service.both]\ninput = ['all', 'live']\n"
        "[service.indexed]\ninput = 'both'\nindex = ['k']\n"
        + "".join(
            f"[service.{name}]\ninput = {source}\noperators = ['shift.ds']\nkeep = ['y']\n"
            for name, source in inputs.items()
        ),
        shift=SHIFT,
    )
    job.run(write_own_values, RANKS)
    job.command("ds", "apply", "shift.ds", "out/all", "-o", "out")
    for service in *inputs, "shift":
        file = job.step(service, 0)
        assert file["y"][...].tolist() == [1, 3, 5, 1, 4, 7, 1, 3, 5, 7, 9, 11, 7, 9, 11], service
        assert (file.attrs["shift"], file.attrs["gain"]) == (1, 2)
    job.command("ds", "verify", "out")


def tilt_on_one_rank(tap):
    tilt = {} if tap.rank else {"cell_tilt": [0.5, 0, 0]}
    tap.write(0, {"x": np.ones((4, 3))}, {"cell_hi": [2.0] * 3} | tilt)


@pytest.mark.parametrize("setting", SETTINGS[:2])
def test_no_rank_assumes_a_cell_that_another_has_tilted(job, setting):
    job.configure(f"{setting}{ALL}[service.box]\ninput = 'atoms'\noperators = ['std:periodic_box']")
    said = job.run(tilt_on_one_rank, status=1)
    assert "'cell_tilt': rank 0 has [0.5, 0, 0], but rank 1 has none" in said
    assert job.path("all", 0).exists() and not job.path("box", 0).exists()


AREA = np.arange(24.0).reshape(4, 6)
MARK = {"area/static": 1}


def write_area(tap, form, marks):
    """The area is put in step 0. `marks` are rank 1's in steps 0 and 1."""
    for step, own in enumerate([*([MARK, {}] if tap.rank == 0 else marks), {}]):
        area = {} if step else {"area": form(np.s_[2 * tap.rank : 2 * tap.rank + 2])}
        tap.write(step, {"k": np.arange(3.0)} | area, own)


def forget_the_mark(tap):
    write_area(tap, lambda rows: Patch(AREA, rows), [{}, {}])


def forget_an_arrays_mark(tap):
    write_area(tap, lambda rows: ds.Array(AREA[rows]), [{}, {}])


def mark_too_late(tap):
    write_area(tap, lambda rows: Patch(AREA, rows), [{}, MARK])


def take_the_mark_back(tap):
    write_area(tap, lambda rows: Patch(AREA, rows), [MARK, {"area/static": np.empty(0)}])


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(
    "application", [forget_the_mark, forget_an_arrays_mark, mark_too_late, take_the_mark_back]
)
def test_no_step_is_stored_with_part_of_a_static_field(job, setting, application):
    job.configure(f"{setting}{ALL}[service.k]\ninput = 'atoms'\nkeep = ['k']")
    said = job.run(application, status=1)
    assert "'area' is static, but rank 1 has not put it together with" in said
    job.command("ds", "recover", "out", status=1)
    stored = [0] if application is take_the_mark_back else []
    assert ds.Reader(job.out, "all").steps == stored and job.logs()
    assert ds.Reader(job.out, "k").steps == [0, 1, 2]


def leave_it_to_one_rank(tap):
    for step in range(2):
        is_first = (step, tap.rank) == (0, 0)
        area = {"area": Patch(AREA)} if is_first else {}
        tap.write(step, {"k": np.arange(3.0)} | area, MARK if is_first else {})


@pytest.mark.parametrize("setting", SETTINGS[:2])
def test_one_rank_may_have_all_of_a_static_grid(job, setting):
    job.configure(setting + ALL)
    job.run(leave_it_to_one_rank)
    assert_fields(job.step("all", 1), {"k": np.tile(np.arange(3.0), 2), "area": AREA})


def run_out_of_records(tap):
    area = Patch(AREA, np.s_[2 * tap.rank : 2 * tap.rank + 2])
    tap.write(0, {"x": np.zeros((2, 3)), "area": area}, MARK)
    for step in 1, 2:
        tap.write(step, {} if tap.rank else {"x": np.full((1, 3), 0.5)})


def test_a_rank_with_no_records_left_keeps_its_static_cells(job):
    job.configure(f"{ALL}[service.box]\ninput = 'atoms'\noperators = ['std:box']")
    job.run(run_out_of_records)
    for service in "all", "box":
        assert_fields(job.step(service, 2), {"x": np.full((1, 3), 0.5), "area": AREA})


def give_the_fill_late(tap):
    for step in range(2):
        attrs = {"T/_FillValue": 9e9} if tap.rank == step else {}
        tap.write(step, {"T": np.array([1.0, 9e9, 5.0])}, attrs)
        tap.flush()


@pytest.mark.parametrize("setting", SETTINGS[:2])
def test_what_a_rank_has_filtered_without_the_fill_value_is_never_stored(job, setting):
    source = "input { double T; } record { if (input.T > 2) emit(); }"
    job.configure(f"{setting}\n[service.hot]\ninput = 'atoms'\noperators = ['hot.ds']", hot=source)
    words = "'T/_FillValue': rank 0 has 9e+09, but rank 1 has none"
    assert words in job.run(give_the_fill_late, status=1)
    logs = job.logs()
    for command in "recover out", "ls out", "apply std:every_nth out --input hot -o again":
        assert words in job.command("ds", *command.split(), status=1)
    assert ds.Reader(job.out, "hot").steps == [1] and logs and job.logs() == logs
    assert_fields(job.step("hot", 1), {"T": np.array([5.0, 5.0])})
