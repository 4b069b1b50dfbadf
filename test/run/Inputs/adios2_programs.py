"""Builds and configures the tests' ADIOS2 applications."""

import os
import subprocess
from functools import cache
from pathlib import Path

BUILD = Path(os.environ["DS_TEST_BUILD"])
PREFIX = BUILD / "adios2"
INPUTS = Path(__file__).parent
PLUGIN = {"PluginName": "DataServices", "PluginLibrary": "ds-adios2"}

# ADIOS2 brings an Open MPI of its own, which has other names for its parts.
MPI_SETTINGS = {"OMPI_MCA_btl": "self,sm", "OMPI_MCA_osc": "^ucx"}


@cache
def program(folder, language):
    compiler = {
        "cpp": ["c++", "-std=c++17", "-DADIOS2_USE_MPI", f"-I{PREFIX}/include"],
        "f90": ["gfortran", f"-I{PREFIX}/include/adios2/fortran"],
    }
    libraries = {"cpp": ["adios2_cxx_mpi", "adios2_cxx", "mpi"], "f90": ["adios2_fortran"]}
    path = folder / f"app-{language}"
    link = [f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", *(f"-l{n}" for n in libraries[language])]
    source = INPUTS / f"adios2_app.{language}"
    subprocess.run([*compiler[language], source, "-o", path, *link], check=True)
    return path


def write_xml(job, engine, parameters):
    lines = "".join(f'<parameter key="{key}" value="{v}"/>' for key, v in parameters.items())
    ios = [
        f'<io name="{io}"><engine type="{engine}">{lines}</engine></io>' for io in ("sim", "own")
    ]
    (job.folder / "adios2.xml").write_text(f"<adios-config>{''.join(ios)}</adios-config>")
