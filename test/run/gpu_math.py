# <math.h> on the stand-in GPU, against the C library's extended precision.

import ctypes
import ctypes.util
import platform

import numpy as np
import pytest
from gpus import GpuArray, count

pytestmark = [pytest.mark.needs("gpu-code"), pytest.mark.usefixtures("assembling")]

UNARY = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 exp10 expm1 log log1p
    log2 log10 sin sinh tan tanh""".split()  # noqa: SIM905
FUNCTIONS = [*UNARY, "atan2", "hypot", "pow"]


def arguments():
    """Each pair of special values, and then numbers of every size."""
    special = np.array([0, 5e-324, 0.5, 1, 2, 3, 710, 2**31, 2**53, 1e250, 1.7e308, np.inf, np.nan])
    pairs = np.reshape(np.meshgrid(*[np.append(special, -special)] * 2), (2, -1))
    random = np.random.default_rng(5)
    kinds = [random.uniform(-size, size, (2, 300)) for size in (1, 1.01, 30, 750)]
    kinds.append(random.normal(size=(2, 300)) * 2.0 ** random.integers(-40, 40, (2, 300)))
    kinds.append(random.integers(0, 2**64, (2, 600), "u8").view("f8"))
    return dict(zip("xy", np.hstack([pairs, *kinds]).copy()))


class Extended(ctypes.c_longdouble):
    """ctypes would round a result of its own class to a double."""


def exactly(name, x, y):
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name + "l")
    function.restype = Extended
    results = (function(Extended(a), Extended(b)) for a, b in zip(x, y))
    return np.frombuffer(b"".join(map(bytes, results)), np.longdouble)


def write_arguments(tap):
    tap.write(0, {name: GpuArray(array) for name, array in arguments().items()})
    tap.write(1, arguments())


def run(job, type, settings=""):
    suffix = "f" * (type == "float")
    calls = "".join(
        f"output.{name}_of = {name}{suffix}(input.x{', input.y' * (name not in UNARY)});\n"
        for name in FUNCTIONS
    )
    outputs = "".join(f"{type} {name}_of; " for name in FUNCTIONS)
    text = f"input {{ double x; double y; }} output {{ {outputs} }} record {{ {calls} emit(); }}"
    job.configure(settings + "\n[service.math]\ninput = 'atoms'\noperators = ['all.ds']", all=text)
    assert "warning" not in job.run(write_arguments, 1)
    return job.step("math", 0), job.step("math", 1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("type, cpu", [("double", ""), ("double", "plain"), ("float", "")])
def test_accuracy(job, monkeypatch, type, cpu):
    """With no warning, the host's check has had the same bits, even if it has no fma."""
    if cpu:
        monkeypatch.setenv("DS_CPU", "x86-64" if platform.machine() == "x86_64" else "generic")
    file, _ = run(job, type)
    real = np.dtype({"double": "f8", "float": "f4"}[type])
    for name in FUNCTIONS:
        exact = exactly(name, *(array.astype(real) for array in arguments().values()))
        nearest, found = exact.astype(real), file[f"{name}_of"][...]
        ulps = abs(found - exact) / np.spacing(np.minimum(abs(nearest), np.finfo(real).max / 1.5))
        is_same = (found == nearest) | (np.isnan(found) & np.isnan(nearest))
        bound = 1 if type == "float" else 3 if name == "erfc" else 2
        assert np.all(is_same | (ulps <= bound)), name
        assert np.all((np.signbit(found) == np.signbit(nearest)) | np.isnan(found)), name


def test_a_gpu_that_is_left_alone_changes_no_bit(job):
    from_gpu, from_host = run(job, "double", "tap.device_memory = 0")
    for name in FUNCTIONS:
        np.testing.assert_array_equal(from_gpu[f"{name}_of"], from_host[f"{name}_of"])


def write_twice(tap):
    for step in 0, 1:
        tap.write(step, {"x": GpuArray(np.linspace(1, 9, 300))})


def test_a_service_has_the_same_bits_beside_one_that_needs_the_host(job):
    text = "input { double x; } output { double y; } record { output.y = %s(input.x); emit(); }"
    job.configure(
        "[service.waves]\ninput = 'atoms'\noperators = ['waves.ds']\n"
        "[service.poles]\ninput = 'atoms'\noperators = ['poles.ds']\nsteps = '1'",
        waves=text % "sin",
        poles=text % "lgamma",
    )
    assert "there is no lgamma() for a GPU" in job.run(write_twice, 1)
    np.testing.assert_array_equal(job.step("waves", 0)["y"], job.step("waves", 1)["y"])
    np.testing.assert_allclose(job.step("waves", 0)["y"], np.sin(np.linspace(1, 9, 300)), 1e-15)


def energies():
    """With some on the edges of the bins."""
    return np.append(np.random.default_rng(2).lognormal(0, 4, 30_000), [0, -1, *DECADES])


DECADES = [float(f"1e{n}") for n in range(-3, 4)]


def write_energies(tap):
    for step in 0, 1:
        before = count("downloadedBytes")
        tap.write(step, {"energy": GpuArray(energies())})
    assert count("downloadedBytes") - before < 2000


def test_logarithmic_bins(job):
    by = "{ field = 'energy', bins = 6, lo = 1e-3, hi = 1e3, scale = 'log' }"
    job.configure(f"[service.spectrum]\ninput = 'atoms'\nbinning.by = [{by}]")
    assert "warning" not in job.run(write_energies, 1)
    counts, _ = np.histogram(energies()[energies() < 1e3], DECADES)
    assert job.step("spectrum", 1)["count"][...].tolist() == counts.tolist()
