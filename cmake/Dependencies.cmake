# Looks for everything before it complains, so that one message says all that is to be installed.

macro(ds_need found what debian conda)
  if(NOT ${found})
    list(APPEND missing "${what}")
    list(APPEND missing_from_debian ${debian})
    list(APPEND missing_from_conda ${conda})
  endif()
endmacro()

macro(ds_need_header variable header what debian conda)
  find_path(${variable} ${header})
  ds_need(${variable} "${what}" ${debian} ${conda})
endmacro()

function(ds_stop_if_missing)
  if(NOT missing)
    return()
  endif()
  list(JOIN missing ", " missing)
  list(JOIN missing_from_debian " " debian)
  list(JOIN missing_from_conda " " conda)
  message(FATAL_ERROR
    "Data Services cannot find ${missing}.\n"
    "  On Debian 12:     apt-get install ${debian}\n"
    "  From conda-forge: ${conda} (see environment.yml)\n"
    "If they are installed elsewhere, add their folders to CMAKE_PREFIX_PATH. ${ARGN}")
endfunction()

# A conda environment's compiler does not see the host's headers. It is shown libfabric's alone,
# since the others would hide its own C library's.
function(ds_borrow_fabric_headers)
  find_path(FABRIC_INCLUDE_DIR rdma/fabric.h)
  if(NOT FABRIC_INCLUDE_DIR)
    return()
  endif()
  file(STRINGS ${FABRIC_INCLUDE_DIR}/rdma/fabric.h lines REGEX "^#define FI_M(AJ|IN)OR_VERSION")
  string(REGEX MATCHALL "[0-9]+" version "${lines}")
  list(JOIN version . version)
  if(version VERSION_GREATER_EQUAL 1.17)
    message(STATUS "Found the headers of libfabric ${version} in ${FABRIC_INCLUDE_DIR}")
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/fabric)
    file(CREATE_LINK ${FABRIC_INCLUDE_DIR}/rdma ${PROJECT_BINARY_DIR}/fabric/rdma SYMBOLIC)
    set(Fabric_INCLUDE_DIRS ${PROJECT_BINARY_DIR}/fabric PARENT_SCOPE)
    set(Fabric_FOUND TRUE PARENT_SCOPE)
  endif()
endfunction()

set(missing "")
set(missing_from_debian "")
set(missing_from_conda "")

find_package(Threads REQUIRED)
find_package(PkgConfig)
ds_need(PKG_CONFIG_FOUND pkg-config pkg-config pkg-config)
ds_stop_if_missing()

set(debian_llvm /usr/lib/llvm-22/lib/cmake)
if(DS_TAP_ONLY)
  find_package(LLVM QUIET CONFIG HINTS ${debian_llvm}/llvm)
  ds_need(LLVM_FOUND "LLVM 21 or 22" llvm-22-dev llvmdev=21)
else()
  find_package(MLIR QUIET CONFIG HINTS ${debian_llvm}/mlir)
  ds_need(MLIR_FOUND "MLIR 21 or 22" "llvm-22-dev;libmlir-22-dev;mlir-22-tools" "llvmdev=21;mlir=21")
endif()
if(LLVM_FOUND AND NOT LLVM_VERSION_MAJOR MATCHES "^2[12]$")
  message(FATAL_ERROR "Data Services needs LLVM 21 or 22, but ${LLVM_DIR} is "
                      "${LLVM_PACKAGE_VERSION}. Set LLVM_DIR and MLIR_DIR.")
endif()

pkg_check_modules(Sleef IMPORTED_TARGET GLOBAL sleef)
ds_need(Sleef_FOUND SLEEF libsleef-dev sleef)
pkg_check_modules(Sodium IMPORTED_TARGET libsodium)
ds_need(Sodium_FOUND libsodium libsodium-dev libsodium)
# LLVM's static libraries need these two as well.
find_package(ZLIB)
ds_need(ZLIB_FOUND zlib zlib1g-dev zlib)
pkg_check_modules(Zstd IMPORTED_TARGET libzstd)
ds_need(Zstd_FOUND Zstandard libzstd-dev zstd)
# Headers only: libfabric is loaded on demand, and the rest are compiled in so
# that the tap adds as little as it can to an application's link.
pkg_check_modules(Fabric libfabric>=1.17)
if(NOT Fabric_FOUND)
  ds_borrow_fabric_headers()
endif()
ds_need(Fabric_FOUND "the headers of libfabric 1.17 or later" libfabric-dev libfabric-devel)
ds_need_header(UTFCPP_INCLUDE_DIR utf8.h UTF8-CPP libutfcpp-dev utfcpp)
ds_need_header(XXHASH_INCLUDE_DIR xxhash.h xxHash libxxhash-dev xxhash)
ds_need_header(FLATBUFFERS_INCLUDE_DIR flatbuffers/flexbuffers.h FlatBuffers
               libflatbuffers-dev flatbuffers)
ds_need_header(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h toml++ libtomlplusplus-dev tomlplusplus)

set(MPI_CXX_SKIP_MPICXX ON)
if(DS_FORTRAN)
  find_package(MPI COMPONENTS Fortran)
endif()
find_package(MPI COMPONENTS C CXX)
if(DS_TAP_ONLY)
  ds_stop_if_missing()
  return()
endif()

ds_need(MPI_FOUND MPI "libopenmpi-dev;openmpi-bin" mpich)
set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 COMPONENTS C HL)
ds_need(HDF5_FOUND HDF5 libhdf5-openmpi-dev hdf5)
find_package(roaring QUIET CONFIG)
ds_need(roaring_FOUND CRoaring libroaring-dev croaring)
find_package(CLI11 QUIET CONFIG)
ds_need(CLI11_FOUND CLI11 libcli11-dev cli11)
find_package(nlohmann_json 3.9 QUIET CONFIG)
ds_need(nlohmann_json_FOUND nlohmann/json nlohmann-json3-dev nlohmann_json)
if(DS_BUILD_TESTS)
  find_package(GTest)
  ds_need("TARGET;GTest::gmock" "GoogleTest (unless DS_BUILD_TESTS is OFF)"
          "libgtest-dev;libgmock-dev" "gtest;gmock")
endif()
ds_stop_if_missing("With -DDS_TAP_ONLY=ON, the library for applications is built alone, and needs less.")
