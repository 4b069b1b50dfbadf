# All that a build needs, with no root. See docs/installing.md.
name: dataservices
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14
  - gfortran_linux-64=14
  - cmake>=3.25
  - ninja
  - pkg-config
  - mlir=21
  - llvmdev=21
  - clang-21
  - mpich
  - hdf5>=1.14=mpi_mpich_*
  - libfabric>=2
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
  - python>=3.10
  - pip
  - numpy
  - h5py
