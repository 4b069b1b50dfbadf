# Shared by the scripts in this folder.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
toolchain=(
  -DDS_WERROR=ON -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22
  -DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
  -DCMAKE_Fortran_FLAGS=-B/usr/lib/llvm-22/bin
  -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld -DCMAKE_SHARED_LINKER_FLAGS=-fuse-ld=lld
)

# install_packages GROUP...: installs what is missing from scripts/packages.txt.
install_packages() {
  if ! command -v apt-get > /dev/null; then
    echo "This is not Debian; install the equivalents of scripts/packages.txt yourself." >&2
    return
  fi
  local group packages package missing=() sudo=()
  while read -r group packages; do
    [[ " $* " == *" $group "* ]] || continue
    for package in $packages; do
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null) == installed ]] ||
        missing+=("$package")
    done
  done < "$root/scripts/packages.txt"
  ((${#missing[@]})) || return 0

  echo "Installing ${missing[*]}"
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" > /dev/null
}

# install_python_tools NAME [PIP-OPTION...]: keeps build/NAME-tools a virtual environment with
# scripts/NAME-requirements.txt in it, on top of Debian's Python packages unless $isolated is set.
install_python_tools() {
  local wanted=$root/scripts/$1-requirements.txt tools=$build/$1-tools
  cmp -s "$wanted" "$tools/installed.txt" && return
  local shared=(--system-site-packages)
  [[ -z ${isolated:-} ]] || shared=()
  /usr/bin/python3 -m venv "${shared[@]}" "$tools" &&
    "$tools/bin/pip" install --quiet "${@:2}" -r "$wanted" &&
    cp "$wanted" "$tools/installed.txt"
}

# configure [CMAKE-OPTION...]
# shellcheck disable=SC2120
configure() {
  # A build folder that is already there keeps its compiler and generator.
  [[ -f $build/build.ninja || -f $build/Makefile ]] ||
    cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING "${toolchain[@]}" "$@"
  # The commands for a .deb turn the tests off, in this same folder.
  if grep -q '^DS_BUILD_TESTS:BOOL=OFF' "$build/CMakeCache.txt"; then
    cmake "$build" --log-level=WARNING -DDS_BUILD_TESTS=ON
  fi
}

# build_targets TARGET...
build_targets() {
  configure
  # Two scripts may run at once.
  flock "$build" cmake --build "$build" --parallel "$(nproc)" --target "$@"
}

# Lets Open MPI start ranks on this host alone, though they and a stager share fewer cores.
allow_any_ranks() {
  export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1
  export OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 OMPI_MCA_oob_tcp_if_include=lo
  if ((EUID == 0)); then
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  fi
}

# install_from_conda_forge FOLDER PACKAGE...: into that folder of the build folder.
install_from_conda_forge() {
  if ! command -v micromamba > /dev/null; then
    echo "$2 comes from conda-forge, which needs micromamba." >&2
    return 1
  fi
  micromamba create -y -q -p "$build/$1" -c conda-forge "${@:2}"
}

# Puts libfabric 2 in the build folder, and links to it and what it needs from a folder that has no
# other library for LD_LIBRARY_PATH to pick up.
install_libfabric2() {
  local only=$build/libfabric2/only
  [[ -e $only/libfabric.so.1 ]] && return
  install_from_conda_forge libfabric2 'libfabric=2.6' && mkdir -p "$only" &&
    ln -sf "$build"/libfabric2/lib/lib{efa,ibverbs,nl-3,nl-route-3,rdmacm,atomic,fabric}.so.* "$only"
}

# Puts ADIOS2, which Debian 12 lacks, in the build folder, with its own MPI. Fails if it cannot.
install_adios2() {
  [[ -f $build/adios2/lib/libadios2_cxx_mpi.so ]] && return
  # This build's Fortran modules are of a format that gfortran 12 reads.
  install_from_conda_forge adios2 'libadios2=2.12.1=mpi_openmpi*_7' || return
  configure
  cmake "$build" --log-level=WARNING > /dev/null
}

# Puts WarpX's programs in the build folder. Its Python modules would double the download, so it
# gets only the libraries that those programs load.
install_warpx() {
  [[ -x $build/warpx/bin/warpx.3d ]] && return
  install_from_conda_forge warpx 'amrex=26.10=nompi_dp_*' 'libadios2=2.12.1=nompi_*' \
    'hdf5=2.2=nompi_*' 'fftw=3.3=nompi_*' &&
    micromamba install -y -q -p "$build/warpx" -c conda-forge --no-deps \
      'openpmd-api=0.17.1=nompi_py312*_100' 'warpx=26.10=np2py312*'
}
