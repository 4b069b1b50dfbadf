"""The ways to install that compile it all again, from the last commit. See scripts/installs."""
# ruff: noqa: F811 (the tests take the imported fixture)

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from conftest import job, shared_folder  # noqa: F401
from harness import BOX, TAILS
from installed import (
    CLEAN,
    SOURCE,
    build_with_cmake,
    in_own_folder,
    prepare,
    run_main_job,
)

BUILD = Path(os.environ["DS_TEST_BUILD"])


def clone(job):
    """Returns the URL of a copy that the test may remove, and its commit."""
    job.command("git", "clone", "-q", SOURCE, "clone")
    commit = job.command("git", "-C", "clone", "rev-parse", "HEAD").strip()
    return (job.folder / "clone").as_uri(), commit


def remove(job, *names):
    for name in names:
        shutil.rmtree(job.folder / name)


def fetch_and_install(job, *options):
    prepare(job)
    url, commit = clone(job)
    build_with_cmake(job, CLEAN, "-GNinja", f"-DGIT_URL={url}", f"-DGIT_TAG={commit}", *options)
    job.command("cmake", "--install", "built", "--prefix", "prefix")
    remove(job, "built", "clone")


@in_own_folder
def test_fetch_content(job):
    fetch_and_install(job)
    run_main_job(job, CLEAN, ds="prefix/bin/ds", app="prefix/bin/app")


@in_own_folder
def test_tap_only(job):
    without = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("MLIR", "HDF5")]
    fetch_and_install(job, "-DDS_TAP_ONLY=ON", *without)
    assert os.listdir(job.folder / "prefix/bin") == ["app"]
    assert f"{job.folder}/prefix/" in job.command(*CLEAN, "ldd", "prefix/bin/app")
    for transport in "shm", "fabric":
        job.configure(f"staging.transport = '{transport}'{BOX}place = 'tap'{TAILS}")
        said = run_main_job(job, CLEAN, ds=BUILD / "bin/ds", app="prefix/bin/app")
        # Under `lag`, a step after a longer gap goes unfiltered, as the rank may have skipped one.
        assert "8/12" in said, said


@in_own_folder
def test_new_lammps(job):
    """Builds only ds-lammps, against conda-forge's LAMMPS, and runs its tests."""
    env = job.folder / "env"
    job.command(
        "micromamba",
        "create",
        "-yq",
        "-p",
        env,
        "-c",
        "conda-forge",
        "--override-channels",
        "lammps=2025.07.22=cpu*openmpi*",
    )
    # That package has no C++ headers, but the wheel of the same release does.
    download = ["pip", "download", "--no-deps", "--only-binary=:all:", "lammps==2025.7.22.*"]
    job.command(sys.executable, "-m", *download)
    with zipfile.ZipFile(next(job.folder.glob("lammps-*.whl"))) as wheel:
        wheel.extractall(job.folder, [name for name in wheel.namelist() if "/include/" in name])

    clone(job)
    options = [
        f"-DDS_LAMMPS_LIBRARY={env}/lib/liblammps.so",
        f"-DDS_LAMMPS_HEADERS={job.folder}/lammps/include/lammps",
        f"-DMPI_C_COMPILER={env}/bin/mpicc",
        f"-DMPI_CXX_COMPILER={env}/bin/mpicxx",
        "-DDS_FORTRAN=OFF",
        "-DCMAKE_BUILD_TYPE=None",
        "-DDS_BUILD_TESTS=OFF",
    ]
    said = job.command("cmake", "-GNinja", "-S", "clone", "-B", "built", *options)
    assert "ds-lammps" not in said, (job.folder / "built/integrations/lammps/probe.log").read_text()
    job.command("cmake", "--build", "built", "--target", "ds-lammps")

    # The usual build, but for LAMMPS and its MPI.
    programs = job.folder / "mixed/bin"
    programs.mkdir(parents=True)
    (programs.parent / "python").symlink_to(BUILD / "python")
    ours = BUILD / "bin/ds", job.folder / "built/bin/ds-lammps"
    for program in *ours, env / "bin/lmp", env / "bin/mpiexec":
        (programs / program.name).symlink_to(program)
    assert "22 Jul 2025" in job.command(programs / "lmp", "-h")
    assert f"{env}/lib/liblammps" in job.command("ldd", programs / "ds-lammps")
    settings = [f"DS_TEST_BUILD={programs.parent}", "DS_TEST_DEADLINE=120"]
    tests = [sys.executable, "-B", "-m", "pytest", SOURCE / "test/run/lammps_scripts.py"]
    subprocess.run(["env", *settings, *tests], check=True)


@in_own_folder
def test_conda_forge(job):
    prepare(job)
    url, commit = clone(job)
    user = [shutil.which("env"), f"HOME={job.folder}", f"MAMBA_ROOT_PREFIX={job.folder}/mamba"]
    if os.geteuid() == 0:
        job.command("chown", "-R", "nobody", job.folder)
        user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *user]
    micromamba = [*CLEAN, *user, shutil.which("micromamba")]
    job.command(*micromamba, "create", "-yq", "-p", "./env", "-f", "clone/environment.yml")
    inside = [*micromamba, "run", "-p", job.folder / "env"]
    job.command(*inside, "pip", "install", f"git+{url}@{commit}")
    remove(job, "clone")

    where = "import dataservices; print(dataservices.prefix())"
    prefix = job.command(*inside, "python", "-c", where).strip()
    build_with_cmake(job, inside, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert "HYDRA" in job.command(*inside, "mpiexec", "--version")
    assert "libfabric 2." in job.command(*inside, "ds", "doctor")
    for staging in "", "stagers = 2", "stagers = 'per-node'", "transport = 'fabric'":
        job.configure(f"staging = {{ {staging} }}" + BOX + TAILS)
        run_main_job(job, inside)

    if os.geteuid() != 0 or not shutil.which("sbatch"):
        print("skipping MPICH under Slurm, which needs root and Slurm")
        return
    active = [shutil.which("micromamba"), "run", "-p", job.folder / "env"]
    settings = [f"DS_TEST_BUILD={prefix}", "DS_TEST_DEADLINE=120", "SLURM_MPI_TYPE=pmi2"]
    slurm = [sys.executable, "-m", "pytest", SOURCE / "test/run/slurm.py"]
    subprocess.run([*active, "env", *settings, *slurm], check=True)
