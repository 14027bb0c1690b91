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

kernels = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [str(path)],
        include_dirs=[".", str(path.parent)],
        depends=[str(header) for header in path.parent.glob("*.h")],
        extra_compile_args=["-O3", "-g0"],
    )
    for path in sorted(Path("streamgom").rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(kernels, compiler_directives=DIRECTIVES, nthreads=os.cpu_count() or 1),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
