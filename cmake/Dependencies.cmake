find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Data Services needs LLVM and MLIR 22, but ${MLIR_DIR} "
                      "is ${LLVM_PACKAGE_VERSION}. Set MLIR_DIR.")
endif()

set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 REQUIRED COMPONENTS C HL)
set(MPI_CXX_SKIP_MPICXX ON)
if(DS_FORTRAN)
  find_package(MPI COMPONENTS Fortran)
endif()
find_package(MPI REQUIRED COMPONENTS C CXX)

find_package(roaring REQUIRED CONFIG)
find_package(ZLIB REQUIRED)
pkg_check_modules(Zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(Sodium REQUIRED IMPORTED_TARGET libsodium)
# Headers only: libfabric is loaded on demand, and the rest are compiled in so
# that the tap adds as little as it can to an application's link.
pkg_check_modules(Fabric REQUIRED libfabric>=1.17)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flexbuffers.h REQUIRED)
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)
find_package(CLI11 REQUIRED CONFIG)
find_package(nlohmann_json 3.9 REQUIRED CONFIG)
