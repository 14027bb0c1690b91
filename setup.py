"""Compiles the kernels. Everything else about the package is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# Kernels check their own bounds once, outside their loops.
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
}

# Cython's support code for memory views is most of a small kernel, so it is compiled only once.
SHARED = "streamgom._cython"
# Pairing up stores into vectors makes the scanner wait on its own writes.
FLAGS = ["-O3", "-g0", "-fwrapv", "-fno-tree-slp-vectorize"]

kernels = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [str(path)],
        include_dirs=[".", str(path.parent)],
        depends=[str(header) for header in path.parent.glob("*.h")],
        extra_compile_args=FLAGS,
    )
    for path in sorted(Path("streamgom").rglob("*.pyx"))
]

shared = Extension(SHARED, ["streamgom/_cython.c"], extra_compile_args=["-O2", "-g0", "-fwrapv"])

setup(
    ext_modules=cythonize(
        [shared, *kernels],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
        nthreads=os.cpu_count() or 1,
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
