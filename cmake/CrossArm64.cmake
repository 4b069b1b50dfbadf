# A toolchain file: builds for AArch64 on another processor, against the Debian packages that are
# unpacked in CMAKE_SYSROOT. scripts/emulate-arm makes such a folder.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_CXX_COMPILER_TARGET aarch64-linux-gnu)

# Programs are this machine's, and all else is the other's.
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR}
    ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig)

# These would be looked for among the other machine's programs first.
set(DS_MLIR_TBLGEN /usr/lib/llvm-22/bin/mlir-tblgen CACHE FILEPATH "")
set(DS_CLANG /usr/lib/llvm-22/bin/clang CACHE FILEPATH "")
set(DS_LIT /usr/lib/llvm-22/bin/lit CACHE FILEPATH "")

# This machine's compiler wrappers would name its own libraries.
set(MPI_SKIP_COMPILER_WRAPPER ON)
set(HDF5_C_COMPILER_EXECUTABLE "" CACHE FILEPATH "")
set(HDF5_ROOT ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/hdf5/openmpi CACHE PATH "")
