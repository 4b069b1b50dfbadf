# Windows of whole grids, summed on the stand-in GPU, against NumPy.

import ctypes
import os
from ctypes import byref, c_void_p

import dataservices as ds
import gpus
import numpy as np
import pytest
from gpus import GpuArray, Refused, count, cuda

pytestmark = [pytest.mark.needs("gpu-code"), pytest.mark.usefixtures("assembling")]

SHAPE = 30, 300
CELLS = 9000
STATISTICS = "mean", "sum", "min", "max", "variance"
PUT = f"[service.put]\ninput = 'atoms'\nwindow = {{ steps = 4, statistics = {[*STATISTICS]} }}\n"
MADE = PUT.replace("put]", "made]") + "operators = ['square.ds']\nkeep = ['T2']\n"
SQUARE = """
input { double T; } output { double T2; }
record { output.T2 = input.T * input.T; emit(); }
"""
COPIES = "copies a window's cells from the GPU at each output, because "


def temperature(step, shape=SHAPE):
    random = np.random.default_rng(step)
    return np.where(random.random(shape) < 0.2, np.nan, random.normal(1000, 1, shape))


def write(tap, *steps, **options):
    for step in steps:
        tap.write(step, {"T": ds.Grid(GpuArray(temperature(step), **options))})


def assert_window(job, service, last, steps, source=temperature):
    file, name = job.step(service, last), {"made": "T2"}.get(service[:4], "T")
    assert list(file["ds/window"]) == list(steps)
    assert file.attrs["partial"] == (len(steps) < 4)
    cells = np.ma.masked_invalid([source(step) ** (2 if name == "T2" else 1) for step in steps])
    # NumPy adds the outputs in the same order.
    total = cells.filled(0).sum(axis=0)
    np.testing.assert_array_equal(file[f"{name}_sum"], total)
    for statistic in "mean", "min", "max":
        expected = getattr(cells, statistic)(axis=0).filled(np.nan)
        np.testing.assert_array_equal(file[f"{name}_{statistic}"], expected)
    expected = cells.astype(np.longdouble).var(axis=0).filled(np.nan).astype("f8")
    np.testing.assert_allclose(file[f"{name}_variance"], expected, rtol=1e-8, atol=1e-12)


def run(job, application, settings="", windows={4: range(1, 5), 8: range(5, 7)}):  # noqa: B006
    job.configure(settings + "\n" + PUT + MADE, square=SQUARE)
    said = job.run(application, 1)
    for last, steps in windows.items():
        assert_window(job, "put", last, steps)
        assert_window(job, "made", last, steps)
    return said


def write_and_count(tap):
    def costs(*steps):
        kinds = "downloadedBytes", "bytesToPinned", "cuMemAllocAsync"
        before = np.array([*map(count, kinds)])
        write(tap, *steps)
        return tuple([*map(count, kinds)] - before)

    write(tap, 1, 2, 3, 4, 5)
    crossed, _, allocations = costs(6, 7)
    assert crossed < 1000 and allocations == 0
    # Two services, with seven numbers for each cell.
    crossed, pinned, _ = costs(8)
    assert pinned >= 2 * 56 * CELLS > crossed - 1000
    write(tap, 9)
    tap.close()
    assert count("usedBytes") == 9 * 8 * CELLS


def test_only_the_sums_cross(job):
    windows = {4: range(1, 5), 8: range(5, 9), 12: [9]}
    assert "warning" not in run(job, write_and_count, windows=windows)


def reset():
    cuda("cuDevicePrimaryCtxReset_v2", 0)


def write_and_reset(tap):
    write(tap, 1, 2)
    reset()
    gpus.start_context(gpus.driver())
    write(tap, 3, 4, 5, 6)
    reset()


def write_in_a_context_that_is_not_current(tap):
    cuda("cuCtxCreate_v2", byref(c_void_p()), 0, 0)
    reset()
    write(tap, *range(1, 7))
    for _ in range(2):
        cuda("cuCtxPopCurrent_v2", byref(c_void_p()))
    tap.flush()
    assert count("contextDepth") == 0


def write_and_exit(tap):
    """The driver began after the tap, and so would end before it."""
    write(tap, *range(1, 7))
    ctypes.CDLL(None).exit(0)


def write_from_two_gpus(tap):
    write(tap, 1, 2)
    cuda("cuCtxCreate_v2", byref(c_void_p()), 0, 1)
    write(tap, *range(3, 7))


def write_from_both(tap):
    for step in range(1, 7):
        if step in (2, 5):
            tap.write(step, {"T": ds.Grid(temperature(step))})
        else:
            write(tap, step)


def write_the_last_from_the_host(tap):
    write(tap, 1, 2, 3)
    tap.write(4, {"T": ds.Grid(temperature(4))})
    write(tap, 5, 6)


@pytest.mark.parametrize(
    "application",
    [
        write_and_reset,
        write_in_a_context_that_is_not_current,
        write_and_exit,
        write_from_two_gpus,
        write_from_both,
        write_the_last_from_the_host,
    ],
)
def test_the_sums_are_kept(job, application):
    assert COPIES not in run(job, application)


def write_six(tap):
    write(tap, *range(1, 7))


@pytest.mark.parametrize("memory", ["0", "'80kB'", "'1MB'"])
def test_too_little_memory(job, memory):
    """For anything, for the operator's cells, and for the second window."""
    said = run(job, write_six, f"tap.device_memory = {memory}")
    assert said.count(COPIES + "windows need more than") == (memory != "0")


def write_large(tap):
    for step in range(1, 5):
        tap.write(step, {"T": ds.Grid(GpuArray(temperature(step, (230, 300))))})


def test_the_first_runs_check_takes_no_room_from_a_window(job):
    """The sums and the operator's cells take 4.42 MB of the 4.5."""
    job.configure("tap.device_memory = '6MB'\n" + MADE, square=SQUARE)
    assert "warning" not in job.run(write_large, 1)
    assert_window(job, "made", 4, range(1, 5), lambda step: temperature(step, (230, 300)))


def write_with_no_pools(tap):
    gpus.fail("cuMemAllocAsync")
    write_six(tap)


def write_with_no_identity(tap):
    """The last question of a window's first step is about its sums."""
    write(tap, 1, 2, 3, 4)
    fields = {"T": ds.Grid(GpuArray(temperature(5)))}
    before = count("cuPointerGetAttributes")
    tap.write(5, fields)
    asked = count("cuPointerGetAttributes") - before
    write(tap, 6, 7, 8)
    gpus.fail("cuPointerGetAttributes", asked - 1, 2)
    write(tap, 9, 10, 11, 12)


def test_sums_are_kept_only_in_memory_that_can_be_recognized(job):
    said = run(job, write_with_no_identity, windows={12: range(9, 13)})
    assert COPIES + "the driver does not know its own allocation" in said


def test_too_small_a_buffer(job):
    job.configure("tap.buffer = '400kB'\n" + PUT)
    assert "its results need more room than the tap's 'buffer' has" in job.run(write_six, 1)
    total = np.nansum([temperature(step) for step in range(1, 5)], 0)
    np.testing.assert_allclose(job.step("put", 4)["T_sum"], total, rtol=1e-15)


def write_with_a_wrong_sum(tap):
    gpus.driver().standInRewrite(b"max.u64", b"min.u64")
    write_six(tap)


@pytest.mark.parametrize(
    "application, reason",
    [
        (write_with_no_pools, COPIES + "cuMemAllocAsync failed"),
        (write_with_a_wrong_sum, "the GPU and the host differ in the sums of its window"),
    ],
)
def test_the_host_takes_over(job, application, reason):
    assert reason in run(job, application)


def late_temperature(step):
    """The sample sees only land, and the first output only zeros."""
    cells = temperature(step, (230, 300)) * (step > 1)
    cells[:225] = np.nan
    return cells


def write_late_values_wrongly(tap):
    gpus.driver().standInRewrite(b"max.u64", b"min.u64")
    for step in range(1, 5):
        tap.write(step, {"T": ds.Grid(GpuArray(late_temperature(step)))})


def test_a_sample_with_no_values_confirms_nothing(job):
    job.configure(PUT)
    assert "the GPU and the host differ" in job.run(write_late_values_wrongly, 1)
    assert_window(job, "put", 4, range(1, 5), late_temperature)


# A call, the step in which it fails, how many more that step would have made, and how many fail.
FAILURES = [
    (function, step, back, times)
    for function, calls, times in [
        ("cuLaunchKernel", 4, 1),
        ("cuStreamSynchronize", 4, 1),
        ("cuStreamSynchronize", 3, 2),
        ("cuMemcpyHtoDAsync_v2", 1, 1),
        ("cuMemsetD8Async", 1, 1),
    ]
    for step in (5, 7)
    for back in range(calls)
]


def write_while_calls_fail(tap):
    """Each stream has a kernel of its own to give up. The first only counts the calls."""
    small = {step: {"T": ds.Grid(GpuArray(temperature(step, (2, 9))))} for step in range(1, 9)}
    made = {}
    for n, (function, failing, back, times) in enumerate([(None, None, 0, 0), *FAILURES]):
        stream = tap.open(f"s{n}")
        os.write(2, b"next stream\n")
        for step, fields in small.items():
            before = {each: count(each) for each, *_ in FAILURES}
            if step == failing:
                gpus.fail(function, made[step][function] - back - 1, times)
            stream.write(step, fields)
            cuda("cuCtxSynchronize")
            if function is None:
                made[step] = {each: count(each) - before[each] for each in before}


def test_no_failure_of_the_driver_loses_an_output(job, monkeypatch):
    monkeypatch.delenv("DS_PTXAS")
    streams = [f"s{n}" for n in range(len(FAILURES) + 1)]
    services = "".join(
        (PUT + MADE).replace("atoms", s).replace("put]", f"put_{s}]").replace("made]", f"made_{s}]")
        for s in streams
    )
    job.configure(f"streams = {[*streams, 'atoms']}\n" + services, square=SQUARE)
    said = job.run(write_while_calls_fail, 1)
    for (function, *_), own in zip(FAILURES, said.split("next stream")[2:], strict=True):
        assert f"because {function} failed" in own and f"{COPIES}{function} failed" in said
    for stream in streams:
        for service in "put", "made":
            assert_window(
                job, f"{service}_{stream}", 8, range(5, 9), lambda s: temperature(s, (2, 9))
            )


def write_until_the_gpu_dies(tap):
    write(tap, 1, 2)
    gpus.fail("cuMemcpyDtoHAsync_v2")
    with Refused("will lack some of this rank's outputs up to step 3: cuMemcpyDtoHAsync_v2 failed"):
        tap.write(3, {"T": ds.Grid(temperature(3))})
    tap.write(4, {"T": ds.Grid(temperature(4))})


def write_an_unreadable_last_output(tap):
    write(tap, 1, 2, 3)
    gpus.fail("cuMemcpyDtoHAsync_v2", times=2)
    write(tap, 4, 5, 6)


def test_sums_that_cannot_be_read_are_an_error(job):
    run(job, write_until_the_gpu_dies, windows={4: [3, 4]})


def write_and_lose_the_pool(tap):
    write(tap, 1, 2)
    reset()
    gpus.start_context(gpus.driver())
    with Refused("up to step 3: the GPU no longer has its sums"):
        write(tap, 3)
    write(tap, 4)


def test_a_driver_that_frees_the_sums_is_found_out(job, monkeypatch):
    monkeypatch.setenv("DS_TEST_LOSE_POOLS", "1")
    run(job, write_and_lose_the_pool, windows={4: [3, 4]})


def test_a_vector_that_an_operator_makes(job):
    job.configure(
        MADE,
        square="input { double T; } output { float T2[2]; }"
        "record { output.T2[0] = (float)input.T; output.T2[1] = -2 * output.T2[0]; emit(); }",
    )
    assert "warning" not in job.run(write_six, 1)
    total = np.nansum([temperature(step).astype("f4") for step in range(1, 5)], 0, "f8")
    np.testing.assert_array_equal(job.step("made", 4)["T2_sum"], np.dstack([total, -2 * total]))


def test_the_rank_stores_what_the_last_output_cannot_take(job):
    job.configure(PUT)
    job.run(write_an_unreadable_last_output, 1)
    assert_window(job, "put", 4, range(1, 5))


CHECK = "input { double T; } record { int a[1]; if (step == 3) a[1 + (input.T > 0)] = 1; }"


def test_an_output_counts_once_if_another_service_faults(job):
    job.configure(
        PUT + MADE + "[service.bad]\ninput = 'atoms'\noperators = ['bad.ds']",
        square=SQUARE,
        bad=CHECK,
    )
    job.start(write_six, 1)
    job.wait()
    assert "bad.ds" in job.output()
    for service in "put", "made":
        file, name = job.step(service, 4), {"made": "T2_sum", "put": "T_sum"}[service]
        expected = np.nansum([temperature(s) ** (1 + (service == "made")) for s in range(1, 5)], 0)
        assert file.attrs["partial"] == 0
        np.testing.assert_allclose(file[name], expected, rtol=1e-14)
