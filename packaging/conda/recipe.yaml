# For rattler-build. See docs/installing.md.
context:
  version: 0.1.0

package:
  name: dataservices
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0
  # The libraries are called through ctypes, so one package serves every Python.
  python:
    version_independent: true
  script:
    env:
      CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}
      CMAKE_CXX_COMPILER_LAUNCHER: ${{ env.get("CMAKE_CXX_COMPILER_LAUNCHER", default="") }}
    # As with environment.yml, libfabric's headers are the host's. It is loaded at run time.
    content:
      - >-
        cmake -S . -B build -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DDS_BUILD_TESTS=OFF
        -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib -DDS_PYTHON_DIR="$SP_DIR"
        -DFABRIC_INCLUDE_DIR=/usr/include
      - cmake --build build --parallel "$CPU_COUNT"
      - cmake --install build --strip

requirements:
  build:
    - gcc_linux-64 14.*
    - gxx_linux-64 14.*
    - gfortran_linux-64 14.*
    - sysroot_linux-64 2.34.*
    # For the library that runs on a GPU.
    - clang-21 21.*
    - cmake >=3.25
    - ninja
    - pkg-config
  host:
    - mlir 21.*
    - llvmdev 21.*
    - mpich
    - hdf5 >=1.14 mpi_mpich_*
    - libnetcdf
    - cli11
    - croaring
    - flatbuffers
    - libsodium
    - nlohmann_json
    - sleef
    - tomlplusplus
    - utfcpp
    - xxhash
    - zlib
    - zstd
    - python
  run:
    - python >=3.10
    - numpy
    - libfabric >=1.17
    - ${{ pin_compatible("libllvm21", upper_bound="x.x") }}
    - ${{ pin_compatible("libmlir21", upper_bound="x.x") }}
    - hdf5 * mpi_mpich_*
  ignore_run_exports:
    # Only their headers are used, or any version will do.
    from_package: [flatbuffers, python, tomlplusplus, xxhash]

tests:
  - script:
      - test "$(ds --version)" = "ds ${{ version }}"
      - python -c 'import dataservices; dataservices.compile("std:box")'

about:
  summary: Filter a simulation's output before it leaves the rank
