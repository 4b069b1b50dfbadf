"""Installs what scripts/package has made, each into a new Debian that has only apt and Python."""
# ruff: noqa: F811 (the tests take the imported fixture)

import os
import shutil
import sys
import time
from pathlib import Path

import netCDF4
import numpy as np
from conftest import job, shared_folder  # noqa: F401
from harness import BOX, STEPS, TAILS, assert_fields, in_box, save, whole_step
from installed import ARGUMENTS, build_with_cmake, in_own_folder, prepare, run_main_job

HERE = Path(__file__).parent
BUILD = Path(os.environ["DS_TEST_BUILD"])
PACKAGES = BUILD / "packages"
SORTED = "[service.sorted]\ninput = 'box'\nsort = { by = ['id'], descending = true }\n"
# The job's folder has the same path inside. Nothing else of the host's can be seen.
ENTER = """
mount --rbind /dev root/dev; mount -t proc proc root/proc
mkdir -p "root$PWD"; mount --bind . "root$PWD"
exec chroot root env -i -C "$PWD" HOME="$PWD" "$@"
"""


def new_system(job, programs="/usr/local/bin"):
    """Returns what goes before a command to run it there, with that folder first on its PATH."""
    prepare(job)
    shutil.copy(HERE / "rank.py", job.folder)
    job.command("cp", "-a", BUILD / "packaging/bare", "root")
    for name in "hosts", "resolv.conf":
        shutil.copy(f"/etc/{name}", job.folder / "root/etc")
    settings = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("OMPI_")]
    settings.append(f"PATH={job.folder / programs}:/usr/bin:/usr/sbin")
    inside = ["unshare", "--mount", "sh", "-ec", ENTER, "sh", *settings]
    job.command(*inside, "sh", "-c", "command -v cc || command -v mpiexec", status=127)
    libraries = job.command(*inside, "ldconfig", "-p")
    assert not [name for name in ("LLVM", "hdf5", "libmpi", "fabric", "sleef") if name in libraries]
    return inside


def apt_install(job, inside, *packages):
    apt = [*inside, "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    job.command(*apt, "update")
    job.command(*apt, "install", "-y", "--no-install-recommends", *packages)


def two_ranks():
    rank = "python3 rank.py {} " + " ".join(ARGUMENTS)
    return ["ds", "run", "--", "sh", "-ec", f"{rank.format(0)} & {rank.format(1)}; wait $!"]


def run_python_job(job, inside, settings="", stage=""):
    job.configure(settings + BOX + TAILS + stage)
    said = job.command(*inside, *two_ranks())
    assert "warning" not in said, said
    job.assert_box_and_tails()
    for step in STEPS if stage else []:
        kept = in_box(whole_step(step))
        assert_fields(job.step("sorted", step), {name: kept[name][::-1] for name in kept})
    shutil.rmtree(job.out)


def apply_to_files(job, inside):
    fields = whole_step(0)
    save(job, "atoms.h5", fields)
    box = ["std:box", "-D", "lo=[0,0,0]", "-D", "hi=[0.5,0.5,0.5]"]
    job.command(*inside, "ds", "apply", *box, "atoms.h5", "-o", "out")
    assert_fields(job.step("box", 0), in_box(fields))

    sea = np.arange(12.0).reshape(3, 4)
    for kind in "NETCDF3_CLASSIC", "NETCDF4":
        with netCDF4.Dataset(job.folder / "sea.nc", "w", format=kind) as file:
            file.createDimension("lat", 3)
            file.createDimension("lon", 4)
            file.createVariable("sst", "f8", ("lat", "lon"))[:] = sea
        job.command(*inside, "ds", "apply", "sea.nc", "--service", kind, "-o", "out")
        assert np.array_equal(job.step(kind, 0)["sst"][...], sea)
    shutil.rmtree(job.out)


def assert_mpi_is_refused(job, inside):
    def refused(*command):
        said = job.command(*inside, *command, status=1)
        assert "needs MPI, and this Data Services was built without it" in said, said
        assert not list(job.out.glob("*/*.h5"))

    job.configure("staging.stagers = 2" + BOX)
    refused(*two_ranks())
    job.configure(BOX + SORTED + "workers = 2")
    refused(*two_ranks())
    (job.folder / "any.so").touch()
    job.configure(BOX + "[service.own]\ninput = 'box'\nplugin = 'any.so'\nmpi = true")
    refused(*two_ranks())
    job.configure(BOX)
    refused("mpiexec", "-n", "2", "ds", "apply", "std:tails", "atoms.h5", "-o", "out")
    refused("mpiexec", "-n", "2", "ds-stager")


def compress_beside_h5py(job, inside):
    where = "import hdf5plugin; print(hdf5plugin.PLUGIN_PATH)"
    inside = [*inside, "HDF5_PLUGIN_PATH=" + job.command(*inside, "python3", "-c", where).strip()]
    wave = np.sin(np.arange(32**3) / 100).reshape(32, 32, 32)
    np.save(job.folder / "wave.npy", wave)
    service = "[service.{0}]\ninput = 'sea'\ncompression.T = {{ codec = '{0}', error = 0.01 }}\n"
    job.configure(service.format("sz3") + service.format("zfp"))
    write = "import dataservices as ds, numpy\nwith ds.Tap() as tap:\n"
    write += "  tap.open('sea').write(0, {'T': numpy.load('wave.npy')})"
    job.command(*inside, "ds", "run", "--", "python3", "-c", write)
    shutil.copy(HERE / "beside_h5py.py", job.folder)
    job.command(*inside, "python3", "beside_h5py.py")
    shutil.rmtree(job.out)


@in_own_folder
def test_wheel(job):
    (wheel,) = PACKAGES.glob("*.whl")
    assert wheel.stat().st_size < 100e6
    inside = new_system(job, "venv/bin")
    shutil.copy(wheel, job.folder)
    download = ["pip", "download", "--only-binary=:all:", "--dest=wheels", "h5py", "hdf5plugin"]
    job.command(sys.executable, "-m", *download)
    job.command(*inside, "python3", "-m", "venv", "venv")
    install = [*inside, "pip", "install", "--no-index", "--find-links=wheels"]

    began = time.monotonic()
    job.command(*install, wheel.name)
    run_python_job(job, inside)
    print(f"pip install and the first job took {time.monotonic() - began:.1f} s")

    run_python_job(job, inside, stage=SORTED)
    apply_to_files(job, inside)
    job.command(*inside, "dsc", "std:tails", "--triple", "aarch64-linux-gnu", "--emit=asm")
    job.command(*install, "h5py", "hdf5plugin")
    compress_beside_h5py(job, inside)

    # The application's MPI, and the host's libfabric.
    apt_install(job, inside, "cmake", "gcc", "make", "libmpich-dev", "mpich", "libfabric1")
    where = "import dataservices; print(dataservices.prefix())"
    prefix = job.command(*inside, "python3", "-c", where).strip()
    build_with_cmake(job, inside, f"-DCMAKE_PREFIX_PATH={prefix}")
    for transport in "shm", "fabric":
        job.configure(f"staging.transport = '{transport}'{BOX}{TAILS}")
        run_main_job(job, inside)
    assert_mpi_is_refused(job, inside)


def use_all(job, inside):
    run_python_job(job, inside)
    run_python_job(job, inside, "staging.transport = 'fabric'")
    run_python_job(job, inside, "staging.stagers = 2", SORTED + "workers = 2")
    apply_to_files(job, inside)


@in_own_folder
def test_deb(job):
    inside = new_system(job)
    (deb,) = PACKAGES.glob("dataservices_*.deb")
    apt_install(job, inside, shutil.copy(deb, job.folder), "python3-numpy")
    use_all(job, inside)

    (deb,) = PACKAGES.glob("dataservices-lammps_*.deb")
    apt_install(job, inside, shutil.copy(deb, job.folder))
    job.command(*inside, "ds-lammps", "--version")


@in_own_folder
def test_conda_package(job):
    inside = new_system(job, "env/bin")
    channel = (PACKAGES / "conda").as_uri()
    create = ["micromamba", "create", "-yq", "-p", "./env", "-c", "conda-forge"]
    # Another Python than the build's.
    job.command(*create, f"{channel}::dataservices", "python=3.11")
    use_all(job, inside)

    env = job.folder / "env"
    flags = [f"-I{env}/include", f"-L{env}/lib", f"-Wl,-rpath,{env}/lib", "-lds-tap", "-lmpi"]
    job.command("cc", "app/app.c", *flags, "-o", "app/app")
    job.configure(BOX + TAILS)
    run_main_job(job, inside, app="app/app")
