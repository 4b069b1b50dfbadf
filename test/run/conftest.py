"""Gives each test a Job, and the environment of the build folder that $DS_TEST_BUILD names."""

import compileall
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("DS_TEST_BUILD") or HERE.parents[1] / "build").absolute()


def cmake_setting(name):
    with suppress(FileNotFoundError):
        if found := re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M):
            return found[1]
    return ""


SANITIZER = cmake_setting("DS_SANITIZE")
PYTHON = str(BUILD / "bin/sanitized-python") if SANITIZER else cmake_setting("DS_PYTHON")

# What the caller's shell may hold that would change a job.
FOREIGN = re.compile(
    r"DS_(?!TEST_|CAMPAIGN|KILLS|LARGE_BYTES)|SLURM_(?!MPI_TYPE)|OMPI_|PMIX?_|FI_|HDF5_"
    r"|LANG|LC_|COLUMNS|LINES|NO_COLOR|PYTHONUNBUFFERED"
)
ENVIRONMENT = {
    "DS_TEST_BUILD": str(BUILD),
    # Most tests have small blocks, and are meant to run their kernels in the taps.
    "DS_AWAIT_KERNEL": "1",
    "LC_CTYPE": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    # For ADIOS2 and the Open MPI that it brings.
    "ADIOS2_PLUGIN_PATH": str(BUILD / "lib"),
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
} | ({"OMPI_CC": "cc", "DS_TEST_SANITIZER": SANITIZER} if SANITIZER else {})

# The files that take over half a minute, longest first. They start in this order.
LONGEST = """launches gpu
    restart_campaign stagers lammps steering adios2_engine schedulers campaign
    streaming status packages events collectives reattach logs apply_sources large truthful
    native_stages checksums step_files containers ghosts graphs slurm failing_disk providers doctor
    report killed_job""".split()  # noqa: SIM905


def prepend(variable, *folders):
    others = filter(None, os.environ.get(variable, "").split(os.pathsep))
    os.environ[variable] = os.pathsep.join(dict.fromkeys([*map(str, folders), *others]))


def pytest_configure(config):
    if not BUILD.is_dir():
        raise pytest.UsageError(f"there is no {BUILD}; build it, or set DS_TEST_BUILD")
    # Another Python may lack h5py, and cannot load a sanitized build's libraries.
    if PYTHON and PYTHON not in (sys.executable, os.environ.get("DS_TEST_PYTHON")):
        os.environ["DS_TEST_PYTHON"] = PYTHON
        config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
        os.execv(PYTHON, [PYTHON, "-m", "pytest", *config.invocation_params.args])

    for name in list(filter(FOREIGN.match, os.environ)):
        del os.environ[name]
    os.environ.update(ENVIRONMENT)
    prepend("PATH", BUILD / "bin")
    prepend("PYTHONPATH", HERE / "Inputs", BUILD / "python")
    sys.path[:0] = str(HERE / "Inputs"), str(BUILD / "python")
    sys.dont_write_bytecode = True
    # Every job's ranks import the package.
    compileall.compile_dir(BUILD / "python", quiet=2)

    # A file's tests share a folder, with compiled programs in it, and their reference runs.
    if config.getoption("dist", "no") != "no":
        config.option.dist = "loadfile"
    if channel := os.environ.pop("DS_TEST_CHANNEL", None):
        config.pluginmanager.register(Inside(config, Connection(int(channel))))
    else:
        config.pluginmanager.register(Outside())


def pytest_make_parametrize_id(val):
    """Short, and with nothing that -k or a shell would trip over."""
    if isinstance(val, str | tuple | list | dict | range):
        text = re.sub(r"<function (\w+) at \w+>|\\n", r"\1 ", repr(val))
        return "_".join(re.findall(r"-?\w[\w.-]*", text, re.ASCII))[:48] or "none"
    return None


def pytest_collection_modifyitems(items):
    place = {name: n for n, name in enumerate(LONGEST)}
    items.sort(key=lambda item: place.get(item.path.stem, len(place)))
    for item in items:
        for name in needs(item):
            if SANITIZER and name in NOT_SANITIZED:
                item.add_marker(pytest.mark.skip(reason=f"{name} cannot load sanitized code"))
            elif not os.environ.get("CI") and not is_present(name):
                item.add_marker(pytest.mark.skip(reason=f"needs {NEEDS[name][0]}"))


# The `job` fixture


@pytest.fixture(scope="module")
def shared_folder(request):
    """Holds the folders of a file's tests. It stays until that file is run again."""
    folder = BUILD / "test/run/Output" / request.path.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def job(request, shared_folder):
    from harness import Job, descendants

    # The space is there to catch a path that is not quoted.
    folders = (shared_folder / f"{request.node.originalname} {n}" for n in itertools.count())
    job = Job(next(folder for folder in folders if not folder.exists()), str(request.path))
    job.folder.mkdir()
    yield job
    for process in (each.process for each in (job, *job.others)):
        if process and process.poll() is None:
            kill([*descendants(process.pid), process.pid])
            process.wait()


@pytest.fixture
def assembling(monkeypatch):
    """The stand-in for a GPU then has NVIDIA's assembler take each kernel too."""
    from gpus import PTXAS

    monkeypatch.setenv("DS_PTXAS", str(PTXAS))


def kill(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and (job := (item.funcargs or {}).get("job")):
        with suppress(FileNotFoundError):
            said = (job.folder / "output.txt").read_text(errors="replace")
            report.sections.append((f"Output of the job in {job.folder}", said))


# The marker `needs`


def built(path):
    return (BUILD / path).exists


def can_make_namespaces():
    trial = ["unshare", "--net", "--mount", "true"]
    return shutil.which("ip") and subprocess.run(trial, capture_output=True).returncode == 0


NEEDS = {
    "adios2": (
        "ADIOS2, which scripts/test installs with micromamba",
        built("adios2/lib/libadios2_cxx_mpi.so"),
    ),
    "avx2": ("a processor with AVX2", lambda: "avx2" in Path("/proc/cpuinfo").read_text().split()),
    "browser": (
        "Chromium and its driver, which scripts/test installs",
        lambda: shutil.which("chromium") and shutil.which("chromedriver"),
    ),
    "fortran": ("a Fortran compiler, and MPI's modules for it", built("bin/springs-fortran")),
    "gpu-code": (
        "clang, and NVIDIA's ptxas, which scripts/test installs",
        lambda: built("compiler/nvidia.bc")() and built("test-tools/installed.txt")(),
    ),
    "lammps": ("LAMMPS", built("bin/ds-lammps")),
    "libfabric2": (
        "libfabric 2, which scripts/test installs with micromamba",
        built("libfabric2/only/libfabric.so.1"),
    ),
    "namespaces": ("root and iproute2, to make namespaces", can_make_namespaces),
    "other-tools": (
        "VTK, openPMD and xarray, which scripts/test installs",
        built("test-tools/installed.txt"),
    ),
    "packaging": (
        "dpkg-dev and scikit-build-core, which scripts/test installs",
        lambda: shutil.which("dpkg-shlibdeps") and built("packaging-tools/installed.txt")(),
    ),
    "simgrid": (
        "SimGrid and the target bench-simulation, which scripts/test builds",
        built("bin/bench-simulation"),
    ),
    "slurm": (
        "slurm-client, slurmctld and slurmd",
        lambda: shutil.which("sbatch") and os.path.exists("/usr/sbin/slurmd"),
    ),
    "trajectory-tools": (
        "MDAnalysis and OVITO, which scripts/test installs",
        built("trajectory-tools/installed.txt"),
    ),
    "warpx": ("WarpX, which scripts/test installs with micromamba", built("warpx/bin/warpx.3d")),
}
# These run our libraries in a user's own program, which has no sanitizer's runtime.
NOT_SANITIZED = {"adios2", "packaging", "slurm"}


@cache
def is_present(name):
    return bool(NEEDS[name][1]())


def needs(item):
    return [name for mark in item.iter_markers("needs") for name in mark.args]


def pytest_runtest_setup(item):
    """Where CI is set, a test that lacks what it needs has not been skipped."""
    for name in needs(item):
        if not is_present(name):
            pytest.fail(f"needs {NEEDS[name][0]}; with CI set, nothing is skipped", pytrace=False)


# The marker `under`. A process cannot enter every kind of namespace and come back, so such a
# file's tests are run by a second pytest, which is started under the marker's command.


class Outside:
    """Asks the second pytest for each test in turn, and passes its reports on."""

    process = None

    def start(self, item, command):
        self.channel, theirs = Pipe()
        options = f"--rootdir={item.config.rootpath}", f"--tb={item.config.option.tbstyle}"
        with theirs:
            self.process = subprocess.Popen(
                [*command, sys.executable, "-m", "pytest", *options, item.path],
                env=os.environ | {"DS_TEST_CHANNEL": str(theirs.fileno()), "PYTEST_ADDOPTS": ""},
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    def stop(self):
        if self.process:
            self.channel.close()
            self.process.wait()
            self.process = None

    def reports(self, item, following):
        try:
            self.channel.send((item.nodeid, following))
            sent = list(iter(self.channel.recv, None))
        except (EOFError, ConnectionError):
            why = f"the second pytest ended with status {self.process.wait()}"
            self.stop()
            return [pytest.TestReport(item.nodeid, item.location, {}, "failed", why, "call")]
        load = item.config.hook.pytest_report_from_serializable
        return [load(config=item.config, data=data) for data in sent]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item, nextitem):
        under = item.get_closest_marker("under")
        if not under or item.get_closest_marker("skip") or not all(map(is_present, needs(item))):
            return None
        if not self.process:
            self.start(item, under.args)
        following = nextitem.nodeid if nextitem and nextitem.path == item.path else None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self.reports(item, following):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        if not following:
            self.stop()
        return True

    def pytest_sessionfinish(self):
        self.stop()


class Inside:
    """Runs the tests that it is asked for, until the channel closes."""

    def __init__(self, config, channel):
        self.config, self.channel = config, channel
        os.set_inheritable(channel.fileno(), False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        items = {item.nodeid: item for item in session.items}
        with suppress(EOFError):
            while True:
                item, following = map(items.get, self.channel.recv())
                self.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
                self.channel.send(None)
        return True

    def pytest_runtest_logreport(self, report):
        dump = self.config.hook.pytest_report_to_serializable
        self.channel.send(dump(config=self.config, report=report))
