# Arrays on a GPU, through whole jobs. The driver is the stand-in of test/device/, which runs the
# kernels' PTX, and ends a rank that breaks one of CUDA's rules.

import ctypes
import importlib.util
import math
import os
import re
import subprocess
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import dataservices as ds
import gpus
import numpy as np
import pytest
from gpus import NVIDIA, PTXAS, GpuArray, Refused, count, cuda, on_gpu
from harness import (
    BOX,
    STEPS,
    TAILS,
    assert_fields,
    atoms,
    call,
    in_box,
    joined,
    where,
    whole_step,
)

ROOT = Path(__file__).parents[2]
# More than two folds of a feature's sums.
MANY = 140_000

pytestmark = [pytest.mark.needs("gpu-code"), pytest.mark.usefixtures("assembling")]


def service(name, keys):
    return f"\n[service.{name}]\ninput = 'atoms'\n{keys}\n"


def write_on_gpu(tap, steps=STEPS, **options):
    for step in steps:
        tap.write(step, on_gpu(atoms(tap.rank, step), **options))


def assert_boxes(job, steps=STEPS):
    for step in steps:
        assert_fields(job.step("box", step), in_box(whole_step(step, 1)))


def write_and_clean_up(tap):
    write_on_gpu(tap)
    own = count("usedBytes")
    assert count("cuLaunchKernel") > 0 and count("cuModuleLoadDataEx") == 2
    tap.close()
    arrays = sum(array.nbytes for step in STEPS for array in atoms(tap.rank, step).values())
    assert count("usedBytes") == arrays < own
    assert (count("modules"), count("pinnedRanges"), count("contextDepth")) == (0, 0, 1)


@pytest.mark.parametrize("capability", [60, 75, 86, pytest.param(120, marks=pytest.mark.quick)])
def test_box_and_tails(job, monkeypatch, capability):
    monkeypatch.setenv("DS_TEST_GPU", str(capability))
    job.configure(BOX + TAILS)
    assert "warning" not in job.run(write_and_clean_up)
    job.assert_box_and_tails()


def test_random_programs(job):
    assert " 0 differences" in job.command("gpu-differential", "0", "80")


def test_a_window_frees_nothing_that_queued_work_needs(job):
    # This seed has one, with little memory. The status says that so few programs show too little.
    said = job.command("gpu-differential", "500671", "1", status=1)
    assert " 0 differences" in said and " 0 grids in its windows" not in said


def write_many(tap):
    fields = on_gpu(atoms(0, 0, MANY))
    for step in 0, 1:
        tap.write(step, fields)
        tap.flush()
    before = {what: count(what) for what in ("downloadedBytes", "bytesToPinned", "cuMemAlloc_v2")}
    tap.write(2, fields)
    crossed, pinned, allocations = (count(what) - before[what] for what in before)
    kept = sum(array.nbytes for array in in_box(atoms(0, 0, MANY)).values())
    assert kept <= crossed < kept + 1000 and pinned >= kept and allocations == 0
    assert count("peakBytes") - 56 * MANY <= 2**20 + 1


@pytest.mark.parametrize("buffer", ["1GB", "4MB"])
def test_only_what_is_kept_crosses(job, buffer):
    """Even if the buffer could not hold the input, and the GPU not the output."""
    job.configure(f"tap = {{ buffer = '{buffer}', device_memory = '1MiB' }}" + BOX)
    assert "warning" not in job.run(write_many, 1)
    for step in 0, 1, 2:
        assert_fields(job.step("box", step), in_box(atoms(0, 0, MANY)))


def write_and_count(tap):
    fields = on_gpu(atoms(0, 0, 5000))
    for step in range(6):
        before = count("downloadedBytes")
        tap.write(step, fields)
        assert step in (0, 3) or count("downloadedBytes") - before < 56 * 5000 / 4


def test_a_rank_waits_for_each_new_kernel(job, monkeypatch):
    """The second service begins later, and its first step is checked on the host."""
    monkeypatch.delenv("DS_AWAIT_KERNEL")
    job.configure(BOX + BOX.replace(".box", ".later") + "steps = '3-5'")
    assert re.search(r"later .* 3/3", job.run(write_and_count, 1))
    assert_fields(job.step("later", 5), in_box(atoms(0, 0, 5000)))


def write_many_once(tap):
    tap.write(0, on_gpu(atoms(0, 0, MANY)))


POLES = "input { double v[3]; } record { if (tgamma(input.v[0]) > 40) emit(); }"


@pytest.mark.parametrize("operator", ["std:box", "poles.ds"])
def test_services_share_the_room_for_what_is_kept(job, operator):
    """Also on the host, which the second operator needs."""
    empty = "operators = ['std:box']\nparams = { lo = [2, 2, 2] }"
    others = "".join(service(f"empty{n}", empty) for n in range(3))
    others = others.replace("std:box", "std:box', '" + operator, 1).replace("{ lo", "{ 'box.lo'", 1)
    job.configure("tap.buffer = '2500kB'" + BOX + others, poles=POLES)
    said = job.run(write_many_once, 1)
    assert re.search(r"box .* 1/1", said) and ("tgamma()" in said) == (operator == "poles.ds")
    assert_fields(job.step("box", 0), in_box(atoms(0, 0, MANY)))


def write_and_go_quiet(tap):
    write_many_once(tap)
    assert count("pinnedRanges") > 0
    other = tap.open("other")
    for step in range(3):
        tap.flush()
        other.write(step, {"x": np.zeros(1_000_000)})
    assert count("pinnedRanges") == 0


def test_pages_that_another_stream_evicts_are_unpinned(job):
    job.configure("streams = ['atoms', 'other']\ntap.buffer = '8500kB'" + BOX)
    job.run(write_and_go_quiet, 1)


def write_with_no_kernel(tap):
    write_on_gpu(tap)
    assert count("cuModuleLoadDataEx") == 0 and count("cuMemAlloc_v2") == 3 * len(STEPS)


def test_the_gpu_can_be_left_alone(job):
    job.configure("tap.device_memory = 0" + BOX)
    assert "warning" not in job.run(write_with_no_kernel, 1)
    assert_boxes(job)


def test_more_is_kept_than_the_buffer_holds(job):
    job.configure("tap.buffer = '512kB'" + BOX)
    assert "keeps more than the tap's 'buffer' has room for" in job.run(write_many_once, 1)
    assert_fields(job.step("box", 0), in_box(atoms(0, 0, MANY)))


OBSERVER = """
input { double v[3]; double x[3]; }
feature moments velocity[3];
feature moments slowest;
feature quantiles heights;
feature histogram weighed(20, -3, 3);
record {
  observe(velocity, input.v);
  observe(slowest, input.v[1], 1, input.x);
  observe(heights, input.x[2]);
  if (input.x[0] < 0.5) { observe(weighed, input.v[0], input.x[1]); emit(); }
}
"""
THIRD = "input { long id; } record { if (input.id >= 0 && index % 3 == 0) emit(); }"


def write_many_both_ways(tap):
    tap.write(0, atoms(0, 0, MANY))
    tap.write(1, on_gpu(atoms(0, 0, MANY)))


def test_features_have_the_hosts_bits(job):
    job.configure(
        service("seen", "operators = ['seen.ds', 'third.ds']"), seen=OBSERVER, third=THIRD
    )
    assert "warning" not in job.run(write_many_both_ways, 1)
    fields = atoms(0, 0, MANY)
    assert_fields(job.step("seen", 1), where(fields, np.flatnonzero(fields["x"][:, 0] < 0.5)[::3]))
    host, gpu = (job.step("seen", step)["ds/operators/seen/features"] for step in (0, 1))
    np.testing.assert_allclose(gpu["velocity/mean"], fields["v"].mean(axis=0), rtol=1e-10)
    for feature in "velocity", "slowest", "heights", "weighed":
        for name, statistic in host[feature].items():
            assert statistic[()].tobytes() == gpu[feature][name][()].tobytes(), (feature, name)


def wide_values():
    """Of all sizes, so that sums cancel and the first room for them is too small."""
    random = np.random.default_rng(3)
    values = random.normal(size=9000) * 10.0 ** random.integers(-60, 60, 9000)
    keys = random.integers(-2000, 2000, 9000) * 10**12
    return {"key": np.tile(keys, 2), "m": np.append(values, -values * (1 + 2**-30))}


def late_records():
    """None of the first lies in the bins."""
    x = np.random.default_rng(1).random((70_000, 3))
    x[:67_000] += 2
    return x


def write_with_wrong_bins(tap):
    gpus.driver().standInRewrite(b"cvt.rmi.f64.f64", b"cvt.rpi.f64.f64")
    tap.write(0, {"x": GpuArray(late_records())})


def test_a_sample_that_misses_the_bins_confirms_nothing(job):
    job.configure(service("bins", "binning.by = [{ field = 'x[0]', bins = 8, lo = 0, hi = 1 }]"))
    assert "the GPU and the host differ in its sums" in job.run(write_with_wrong_bins, 1)
    counts, _ = np.histogram(late_records()[:, 0], 8, (0, 1))
    assert job.step("bins", 0)["count"][...].tolist() == counts.tolist()


def write_an_outlier(tap):
    for step, least in enumerate([1, 1e-300, 1]):
        x = np.random.default_rng(1).random((500, 3))
        x[0, 1] = least
        launches = count("cuLaunchKernel")
        tap.write(step, {"x": GpuArray(x)})
    assert count("cuLaunchKernel") > launches


def test_an_outlier_sends_only_its_own_step_to_the_host(job):
    bins = "binning = { by = [{ field = 'x[0]', bins = 1000, lo = 0, hi = 1 }], sum = ['x'] }"
    job.configure("tap.device_memory = '1MiB'" + service("bins", bins))
    assert "needs more of the GPU's memory" in job.run(write_an_outlier, 1)


@pytest.mark.parametrize("periodic", ["false", "true"])
def test_cloud_in_cell(job, periodic):
    mesh = f"lo = [0, 0, 0], hi = [1, 1, 1], cells = [4, 5, 6], periodic = {periodic}"
    job.configure(service("mesh", f"deposit = {{ position = 'x', {mesh}, weights = ['v[0]'] }}"))
    assert "warning" not in job.run(write_two_steps, 1)
    fields, hats = atoms(0, 1), []
    for x, cells in zip(fields["x"].T, (4, 5, 6)):
        place = x * cells - 0.5
        apart = abs(
            (place if periodic == "true" else place.clip(0, cells - 1))[:, None] - range(cells)
        )
        hats.append(
            np.maximum(1 - (np.minimum(apart, cells - apart) if periodic == "true" else apart), 0)
        )
    expected = np.einsum("n,ni,nj,nk->ijk", fields["v"][:, 0], *hats)
    np.testing.assert_allclose(job.step("mesh", 1)["v_0"], expected, atol=1e-11)


def write_wide_values(tap):
    for step in 0, 1:
        tap.write(step, on_gpu(wide_values()))


def test_sums_in_bins_are_exact(job):
    job.configure(service("sums", "binning = { by = 'key', sum = ['m'] }"))
    assert "warning" not in job.run(write_wide_values, 1)
    fields = wide_values()
    keys = np.unique(fields["key"])
    for step in 0, 1:
        file = job.step("sums", step)
        assert file["key"][...].tolist() == keys.tolist()
        exact = [math.fsum(fields["m"][fields["key"] == key]) for key in keys]
        assert file["m_sum"][...].tolist() == exact


@pytest.mark.parametrize(
    "file, test, arguments",
    [
        ("coarsening", "test_across_ranks", (2, "")),
        ("coarsening", "test_across_ranks", (2, "tap.method = 'log'")),
        ("windows", "test_each_kind", ("",)),
        ("solver_grids", "test_grids_of_other_shapes_are_read_together", ("",)),
    ],
)
def test_as_from_the_host(job, monkeypatch, file, test, arguments):
    """Other files' tests, which check against NumPy."""
    monkeypatch.setenv("DS_TEST_FROM_GPU", "1")
    job.test_file = str(Path(__file__).with_name(f"{file}.py"))
    found = importlib.util.spec_from_file_location(file, job.test_file)
    found.loader.exec_module(module := importlib.util.module_from_spec(found))
    getattr(module, test)(job, *arguments)
    assert "differ" not in job.output()


def write_on_a_stream(tap):
    stream = c_void_p()
    cuda("cuStreamCreate", byref(stream), 1)
    call("ds_set_device_stream", tap.stream, stream)
    write_on_gpu(tap, STEPS[:-1], stream=stream)
    fields = on_gpu(atoms(0, STEPS[-1]), stream=stream)
    cuda("cuStreamBeginCapture_v2", stream, 2)
    with Refused("is capturing a graph"):
        tap.write(STEPS[-1], fields)
    cuda("cuStreamEndCapture", stream, None)
    tap.write(STEPS[-1], fields)
    assert count("cuCtxSynchronize") == 0


def write_from_pools(tap):
    """Such memory has no context, and here the thread has none either."""
    arrays = [on_gpu(atoms(0, step), allocate="cuMemAllocAsync") for step in STEPS]
    cuda("cuCtxPopCurrent_v2", byref(c_void_p()))
    for step, fields in zip(STEPS, arrays):
        tap.write(step, fields)
    assert count("cuLaunchKernel") > 0 and count("contextDepth") == 0


def write_across_a_reset(tap):
    stream = c_void_p()
    cuda("cuStreamCreate", byref(stream), 1)
    call("ds_set_device_stream", tap.stream, stream)
    write_on_gpu(tap, STEPS[:3], stream=stream)
    cuda("cuDevicePrimaryCtxReset_v2", 0)
    gpus.start_context(gpus.driver())
    write_on_gpu(tap, STEPS[3:])
    cuda("cuDevicePrimaryCtxReset_v2", 0)


def write_mixed(tap):
    """A managed array, one on the host, and one with gaps."""
    for step in STEPS:
        fields = atoms(0, step)
        table = np.hstack([fields["x"], fields["v"]])
        fields["x"] = GpuArray(table[:, :3])
        fields["v"] = GpuArray(fields["v"], allocate="cuMemAllocManaged")
        tap.write(step, fields)
    assert count("cuLaunchKernel") > 0


@pytest.mark.parametrize(
    "application", [write_on_a_stream, write_from_pools, write_across_a_reset, write_mixed]
)
def test_the_applications_memory_and_streams(job, application):
    job.configure(BOX)
    assert "warning" not in job.run(application, 1)
    assert_boxes(job)


def write_from_two_contexts(tap):
    for step in STEPS:
        fields = atoms(0, step)
        ids = GpuArray(fields["id"])
        cuda("cuCtxCreate_v2", byref(c_void_p()), 0, 0)
        tap.write(step, on_gpu(fields) | {"id": ids})


def write_misaligned(tap):
    for step in STEPS:
        fields = atoms(0, step)
        table = np.zeros(len(fields["id"]), [("flag", "u1"), ("x", "f8", 3)])
        table["x"] = fields["x"]
        bytes_, shape = GpuArray(table.view("u1")), map(c_size_t, (len(table), 3, 25))
        call("ds_begin", tap.stream, ctypes.c_int64(step))
        call("ds_put", tap.stream, b"x", 10, c_void_p(bytes_.address + 1), *shape)
        for name, code, size in ("id", 3, 1), ("v", 10, 3):
            shape = map(c_size_t, (len(table), size, 0))
            call(
                "ds_put",
                tap.stream,
                name.encode(),
                code,
                c_void_p(fields[name].ctypes.data),
                *shape,
            )
        call("ds_end", tap.stream)


def write_with_a_wrong_kernel(tap):
    gpus.driver().standInRewrite(b"setp.lt.f64", b"setp.gt.f64")
    write_on_gpu(tap, STEPS[:1])
    launches = count("cuLaunchKernel")
    write_on_gpu(tap, STEPS[1:])
    assert count("cuLaunchKernel") == launches


def write_with_a_wrong_gather(tap):
    """The first step keeps nothing, and so cannot show it."""
    gpus.driver().standInRewrite(b"setp.lt.s32", b"setp.le.s32")
    tap.write(0, on_gpu(atoms(0, 0) | {"x": atoms(0, 0)["x"] + 1}))
    write_on_gpu(tap, STEPS[1:])


@pytest.mark.parametrize(
    "application, reason",
    [
        (write_from_two_contexts, "its arrays are in several CUDA contexts"),
        (write_misaligned, "an array is not aligned to the size of its numbers"),
        (write_with_a_wrong_kernel, "the GPU and the host differ in the number of records kept"),
        (write_with_a_wrong_gather, "the GPU and the host differ in the field"),
    ],
)
def test_the_host_takes_over(job, application, reason):
    job.configure(BOX)
    assert f"from the GPU before it is filtered, because {reason}" in job.run(application, 1)
    assert_boxes(job, STEPS[1:])


FAILING = """cuMemAlloc_v2 cuModuleLoadDataEx cuModuleGetFunction cuLaunchKernel cuMemsetD8Async
    cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuStreamSynchronize cuMemHostRegister_v2
    cuPointerGetAttributes cuCtxSynchronize""".split()  # noqa: SIM905


def write_while_calls_fail(tap):
    """Each stream has a kernel of its own to give up."""
    for function in FAILING:
        for skipped in 0, 1:
            stream, fields = tap.open(f"{function}{skipped}"), on_gpu(atoms(0, 0, 25_000))
            before = count(function)
            gpus.fail(function, skipped, 1)
            for step in 0, 1:
                stream.write(step, fields)
            assert count(function) > before + skipped, function
            assert count("contextDepth") == 1
            cuda("cuCtxSynchronize")


def test_no_failure_of_the_driver_loses_a_step(job, monkeypatch):
    monkeypatch.delenv("DS_PTXAS")
    streams = [f"{function}{skipped}" for function in FAILING for skipped in (0, 1)]
    boxes = "".join(BOX.replace("atoms", s).replace(".box", f".box_{s}") for s in streams)
    job.configure(f"streams = {[*streams, 'atoms']}" + boxes)
    said = job.run(write_while_calls_fail, 1)
    for function in FAILING[:-3]:
        assert f"because {function} failed with CUDA_ERROR_OUT_OF_MEMORY" in said
    for stream in streams:
        for step in 0, 1:
            assert_fields(job.step(f"box_{stream}", step), in_box(atoms(0, 0, 25_000)))


def write_unreadable(tap):
    write_on_gpu(tap, STEPS[:1])
    gpus.fail("cuMemcpyDtoHAsync_v2")
    with Refused("cannot read the step from the GPU: cuMemcpyDtoHAsync_v2 failed"):
        write_on_gpu(tap, STEPS[1:2])
    gpus.fail("cuMemcpyDtoHAsync_v2", times=0)
    gpus.fail("cuPointerGetAttributes")
    with Refused("'id' is not in the host's memory, and cuPointerGetAttributes failed"):
        write_on_gpu(tap, STEPS[2:3])
    tap.write(STEPS[2], atoms(0, STEPS[2]))
    gpus.fail("cuPointerGetAttributes", times=0)
    write_on_gpu(tap, STEPS[3:])


def test_a_step_that_cannot_be_read_is_an_error(job):
    job.configure(BOX)
    job.start(write_unreadable, 1)
    job.wait()
    assert "Traceback" not in job.output()
    assert_boxes(job, STEPS[:1] + STEPS[2:])
    assert not job.path("box", STEPS[1]).exists() or job.step("box", STEPS[1], complete=0)


def write_mistakes(tap):
    x = GpuArray(np.zeros((10, 3)))
    with Refused("'x' is on a GPU and is not contiguous"):
        tap.write(0, {"x": GpuArray(np.zeros((3, 10)).T)})
    with Refused("the attribute 'time' is on a GPU"):
        tap.write(0, {"x": x}, {"time": GpuArray(np.zeros(1))})
    with Refused("'x' is on a GPU, where only a tap reads"):
        ds.compile("std:box")({"x": x})
    call("ds_begin", tap.stream, ctypes.c_int64(0))
    with Refused("'x' spans 264 bytes, but its allocation on the GPU ends after 240"):
        call("ds_put", tap.stream, b"x", 10, c_void_p(x.address), *map(c_size_t, (11, 3, 0)))
    call("ds_cancel", tap.stream)
    write_on_gpu(tap)


def test_mistakes(job):
    job.configure(BOX)
    job.run(write_mistakes, 1)
    assert_boxes(job)


def write_two_steps(tap):
    write_on_gpu(tap, [0, 1])


def test_what_cannot_run_there_runs_on_the_host(job):
    whole = "[service.whole]\ninput = 'atoms'\n"
    job.configure(whole + service("poles", "operators = ['poles.ds']"), poles=POLES)
    reason = "because there is no tgamma() for a GPU"
    assert job.run(write_two_steps).count(reason) == 1
    assert reason in job.command("dsc", "poles.ds", "--explain")
    for step in 0, 1:
        fields = joined([atoms(rank, step) for rank in (0, 1)])
        gamma = np.vectorize(math.gamma)(fields["v"][:, 0])
        assert_fields(job.step("poles", step), where(fields, gamma > 40))
        assert_fields(job.step("whole", step), fields)


def write_from_the_host(tap):
    tap.write(0, atoms(0, 0))
    assert "libcuda" not in Path("/proc/self/maps").read_text()
    ctypes.CDLL(gpus.STAND_IN)
    tap.write(5, atoms(0, 5))
    assert ctypes.CDLL(gpus.STAND_IN).cuCtxSynchronize() == 3, "the driver has been started"


def test_the_driver_is_neither_loaded_nor_started(job, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", os.path.dirname(gpus.STAND_IN))
    job.configure(BOX)
    job.run(write_from_the_host, 1)
    assert_boxes(job, [0, 5])


def test_each_standard_operator_assembles(job):
    on_host = []
    for name in sorted(path.stem for path in ROOT.glob("stdlib/*.ds")):
        if "it runs there" not in job.command("dsc", f"std:{name}", "--explain"):
            on_host.append(name)
            continue
        gpu = ["--cpu", "sm_90"]
        job.command("dsc", f"std:{name}", *gpu, "--emit=asm", "-o", "kernel.ptx")
        said = job.command(PTXAS, "-v", "-arch", "sm_90", "kernel.ptx", "-o", "kernel.cubin")
        assert " 0 bytes spill stores" in said
    assert on_host == ["top_candidates"]


def test_our_declarations_are_nvidias(job):
    """Those of the stand-in, whose numbers the tests show to be the tap's."""
    own = (ROOT / "test/device/CudaApi.h").read_text()
    checks = '#include "test/device/CudaApi.h"\n' + "".join(
        f"static_assert({name} == {value});\n"
        for name, value in re.findall(r"\b(CU\w+) =\s+(\d+)", own)
    )
    assert checks.count("static_assert") > 25
    flags = ["-DDS_NVIDIA_HEADER", f"-I{ROOT}", f"-I{NVIDIA}/cuda_runtime/include"]
    subprocess.run(
        ["c++", "-fsyntax-only", *flags, "-xc++", "-"], input=checks.encode(), check=True
    )


def test_the_benchmark(job):
    """It checks its own results."""
    job.configure((ROOT / "bench/gpu/ds.toml").read_text())
    said = job.command("ds", "run", "--", "bench-gpu", "--bytes", "500000", "--repeats", "1")
    assert "warning" not in said and "results are right" in said
    # At its full size, the buffer could not hold a step that kept all.
    seen, kept = map(int, re.search(r"tails +1 +4 +(\d+) +(\d+)", said).groups())
    assert kept < seen / 100


@pytest.mark.parametrize(
    "option, value, place",
    [
        ("--coarsen", "[2, 2]", "it runs there"),
        ("--window", "{ steps = 5 }", "grids are summed there"),
        ("--binning", "{ by = [{ field = 'T', bins = 9, lo = 1, hi = 9 }] }", "it runs there"),
        (
            "--binning",
            "{ by = [{ field = 'T', bins = 9, lo = 1, hi = 9, scale = 'log' }] }",
            "the last bits of log10() may differ",
        ),
    ],
)
def test_where_a_reduction_would_run(job, option, value, place):
    warm = "input { double T; } output { double K; } record { output.K = input.T + 273; emit(); }"
    job.configure("", warm=warm)
    job.run(write_a_grid, 1)
    against = ["--against", job.path("atoms", 0)]
    assert place in job.command("dsc", "warm.ds", *against, option, value, "--explain")


def write_a_grid(tap):
    tap.write(0, {"T": ds.Grid(np.ones((4, 4)))})
