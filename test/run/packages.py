# The .deb and the wheel, made of what this folder has built, run the main job where neither the
# checkout nor the build folder can be seen. Nothing is installed outside the test's namespaces.

import json
import os
import re
import shlex
import zipfile
from pathlib import Path

import pytest
from installed import CLEAN, SOURCE, build_with_cmake, hiding, in_own_folder, prepare, run_main_job

pytestmark = pytest.mark.needs("namespaces", "packaging")

BUILD = Path(os.environ["DS_TEST_BUILD"])
TOOLS = BUILD / "packaging-tools/bin"
HIDDEN = [*hiding(BUILD, SOURCE), *CLEAN]
WITHOUT_MPI = ["cmake", "-S", SOURCE, "-B", "b", "-DDS_FORTRAN=OFF", "-DDS_MPI=OFF"]
COMPILE = "import dataservices as ds; ds.compile('std:box'); print(ds.__version__, ds.prefix())"


def own_system(job):
    """What goes before a command to let it change the system, for such commands alone."""
    script = ""
    for folder in "usr", "etc", "var":
        upper, work = (job.folder / f"{folder}.{part}" for part in ("upper", "work"))
        upper.mkdir()
        work.mkdir()
        layers = f"lowerdir=/{folder},upperdir={upper},workdir={work}"
        script += f"mount -t overlay -o {layers} overlay /{folder}; "
    return [*hiding(BUILD, SOURCE), "sh", "-ec", script + 'exec "$@"', "sh", *CLEAN]


def version(job):
    return job.command(BUILD / "bin/ds", "--version").split()[-1]


def assert_depends_are_whole(job, system, package):
    """Each library that is linked or loaded, and mpiexec, belongs to a package that is named."""
    depends = job.command(*system, "dpkg-query", "-W", "-f", "${Depends}", package)
    files = job.command(*system, "dpkg", "-L", package).splitlines()
    programs = [file for file in files if re.search(r"/bin/|/libexec/.+/|\.so", file)]
    linked = job.command(*system, "readelf", "-d", *programs)
    needed = {*re.findall(r"Shared library: \[(.+)\]", linked), "libfabric.so.1"}
    paths = [f"*/{name}" for name in needed] + [os.path.realpath("/usr/bin/mpiexec")]
    owners = {
        line.split(":")[0] for line in job.command(*system, "dpkg", "-S", *paths).splitlines()
    }
    named = {each.split()[0] for each in depends.split(",")}
    # A development package may have a link of the same name, and these two are for other ABIs.
    owners = {each for each in owners if not re.search(r"-dev$|^lib(x?32|c6-)", each)}
    assert owners - {package} == named, (owners, named)


@in_own_folder
def test_deb(job):
    prepare(job)
    job.command("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", "packages")
    system = own_system(job)
    debs = list(job.folder.glob("packages/*.deb"))
    job.command(*system, "dpkg", "--no-triggers", "-i", *debs)
    assert_depends_are_whole(job, system, "dataservices")
    build_with_cmake(job, system)
    run_main_job(job, system)
    assert job.command(*system, "python3", "-c", COMPILE).split() == [version(job), "/usr"]
    if (BUILD / "bin/ds-lammps").exists():
        job.command(*system, "ds-lammps", "--version")


@in_own_folder
def test_wheel(job):
    prepare(job)
    # The backend and its settings are the real ones, and a project that compiles nothing.
    (job.folder / "built.d").mkdir()
    (job.folder / "built.d/CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(built NONE)\n"
        f'install(CODE [[include("{BUILD}/cmake_install.cmake")]] COMPONENT dataservices)\n'
    )
    settings = [
        f"cmake.source-dir={job.folder}/built.d",
        "install.components=dataservices",
        "wheel.exclude=dist-packages",
    ]
    options = ["--no-index", "--no-deps", "--no-cache-dir", "--no-build-isolation"]
    options += [f"--config-settings={each}" for each in settings]
    job.command(*CLEAN, TOOLS / "pip", "wheel", *options, SOURCE)
    (wheel,) = job.folder.glob("*.whl")
    assert wheel.name.startswith(f"dataservices-{version(job)}-py3-none-linux_"), wheel
    assert "dataservices/py.typed" in zipfile.ZipFile(wheel).namelist()

    job.command(*CLEAN, "python3", "-m", "venv", "--without-pip", "--system-site-packages", "venv")
    job.command(
        *CLEAN, TOOLS / "pip", "--python", "venv/bin/python", "install", "--no-index", wheel
    )
    said, prefix = job.command(*HIDDEN, "venv/bin/python", "-c", COMPILE).split()
    assert said == version(job) and Path(prefix).is_relative_to(job.folder / "venv")
    job.command(*HIDDEN, "venv/bin/dsc", "std:tails")
    job.command(*HIDDEN, "venv/bin/ds-stager", "--version")
    build_with_cmake(job, HIDDEN, f"-DCMAKE_PREFIX_PATH={prefix}")
    run_main_job(job, HIDDEN, ds="venv/bin/ds")


def test_all_that_is_missing_is_named_at_once(job):
    options = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("MLIR", "HDF5", "MPI")]
    configure = ["cmake", "-S", SOURCE, "-B", "b", "-DDS_FORTRAN=OFF", *options]
    said = job.command(*configure, status=1)
    assert "cannot find MLIR 21 or 22, MPI, HDF5." in said, said
    assert re.search(r"apt-get install .*libmlir-22-dev .*libhdf5-openmpi-dev\n", said), said
    # The tap needs none of them.
    job.command(*configure, "-DDS_TAP_ONLY=ON")


@pytest.mark.parametrize(
    "version, is_parallel, complaint",
    [
        ("1.10.6", False, "HDF5 1.10.6 lacks H5Pset_file_locking"),
        ("1.12.0", False, "HDF5 1.12.0 lacks H5Pset_file_locking"),
        ("1.12.1", True, "DS_MPI is OFF, but the HDF5"),
    ],
)
def test_an_unfit_hdf5_is_refused(job, version, is_parallel, complaint):
    (job.folder / "FindHDF5.cmake").write_text(
        f"set(HDF5_FOUND ON)\nset(HDF5_VERSION {version})\nset(HDF5_IS_PARALLEL {is_parallel})\n"
    )
    said = job.command(*WITHOUT_MPI, f"-DCMAKE_MODULE_PATH={job.folder}", status=1)
    assert complaint in said, said


def test_the_binary_wheel_needs_no_mpi_or_shared_llvm(job):
    """As far as can be told without building it, which scripts/installs does."""
    job.command(*WITHOUT_MPI, "-DDS_UNITY_BUILD=OFF", "-DDS_STATIC_LLVM=ON")
    link = (job.folder / "b/tools/dsc/CMakeFiles/dsc.dir/link.txt").read_text()
    assert "libMLIRIR.a" in link and not re.search(r"lib(LLVM|MLIR|mpi)\.so", link), link
    units = json.loads((job.folder / "b/compile_commands.json").read_text())
    callers = [each for each in units if "<mpi.h>" in Path(each["file"]).read_text()]
    assert callers
    for each in callers:
        job.command("env", "-C", each["directory"], *shlex.split(each["command"]), "-fsyntax-only")
