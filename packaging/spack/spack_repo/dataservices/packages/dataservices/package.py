"""For Spack 1.0 or later. It has not been run. See docs/installing.md."""

from pathlib import Path

from spack.package import conflicts, depends_on, extends, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Dataservices(CMakePackage):  # type: ignore[misc]
    """Filter a simulation's output before it leaves the rank."""

    # The clone that this file is in.
    git = Path(__file__).resolve().parents[6].as_uri()
    version("main", branch="main")

    variant("mpi", default=True, description="Several stagers, and MPI workers for stages")
    variant("fortran", default=True, description="The Fortran module")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("cmake@3.25:", type="build")
    depends_on("pkgconfig", type="build")

    depends_on("llvm@21:22 +mlir +llvm_dylib +link_llvm_dylib")
    depends_on("mpi", when="+mpi")
    depends_on("hdf5@1.10.7: +hl")
    depends_on("hdf5 ~mpi", when="~mpi")
    conflicts("^hdf5@1.12.0", msg="it lacks H5Pset_file_locking")
    depends_on("libfabric@1.17:")
    depends_on("netcdf-c")
    depends_on("croaring")
    depends_on("libsodium")
    depends_on("sleef")
    depends_on("zlib-api")
    depends_on("zstd")

    depends_on("cli11")
    depends_on("flatbuffers")
    depends_on("nlohmann-json@3.9:")
    depends_on("tomlplusplus")
    depends_on("utf8cpp")
    depends_on("xxhash")

    extends("python")
    depends_on("python@3.10:", type=("build", "run"))
    depends_on("py-numpy", type="run")

    def cmake_args(self) -> list[str]:
        return [
            self.define("DS_BUILD_TESTS", False),
            self.define("UTFCPP_INCLUDE_DIR", self.spec["utf8cpp"].prefix.include.utf8cpp),
            self.define("DS_PYTHON_DIR", self.spec["python"].package.platlib),
            self.define_from_variant("DS_MPI", "mpi"),
            self.define_from_variant("DS_FORTRAN", "fortran"),
        ]
