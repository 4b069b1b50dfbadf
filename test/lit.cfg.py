# ruff: noqa: F821 (lit provides `config`)
import os
import shlex
import sys

import lit.formats

config.name = "DataServices"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".ds", ".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.join(config.source_dir, "test")
config.test_exec_root = os.path.join(config.build_dir, "test")

config.environment["PATH"] = os.pathsep.join(
    [os.path.join(config.build_dir, "bin"), config.llvm_tools_dir, os.environ["PATH"]]
)
config.substitutions += [
    ("%python", shlex.quote(sys.executable)),
    ("%{source}", shlex.quote(config.source_dir)),
    ("%{build}", shlex.quote(config.build_dir)),
]
