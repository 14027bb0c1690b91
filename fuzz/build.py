"""A copy of the package whose kernels are built for AddressSanitizer and libFuzzer."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
#: The kernels that read untrusted bytes.
KERNELS = (
    "formats/scan/_scan",
    "formats/packets/_dissect",
    "formats/records/_read",
    "kafka/_batches",
)
#: As in setup.py: with Cython's own checks on, the sanitizer would test another program.
DIRECTIVES = "boundscheck=False,wraparound=False,cdivision=True,initializedcheck=False"
FLAGS = ("-O1", "-gline-tables-only", "-fwrapv", "-fsanitize=address,fuzzer-no-link", "-w")
SOURCE_SUFFIXES = (".pyx", ".pxd", ".pxi", ".h")
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")


def build(folder: Path) -> None:
    """Afterwards `folder/streamgom` is importable. Kernels that are up to date are kept."""
    sanitized = {Path(kernel).name + SUFFIX for kernel in KERNELS}
    shutil.copytree(
        ROOT / "streamgom",
        folder / "streamgom",
        ignore=shutil.ignore_patterns("__pycache__", "*.c", *sanitized),
        dirs_exist_ok=True,
    )
    for kernel in KERNELS:
        _compile(folder, folder / "streamgom" / kernel)


def _compile(folder: Path, stem: Path) -> None:
    library, code = stem.with_name(stem.name + SUFFIX), stem.with_suffix(".c")
    sources = [*folder.glob("streamgom/model/*.pxd")]
    sources += [path for path in stem.parent.iterdir() if path.suffix in SOURCE_SUFFIXES]
    if library.exists() and library.stat().st_mtime > max(s.stat().st_mtime for s in sources):
        return
    print(f"building {stem.relative_to(folder)}", file=sys.stderr)
    cython = [sys.executable, "-m", "cython", "-3", "-X", DIRECTIVES, "-I", str(folder)]
    subprocess.run([*cython, str(stem.with_suffix(".pyx")), "-o", str(code)], check=True)
    includes = [f"-I{path}" for path in (folder, stem.parent, sysconfig.get_path("include"))]
    compiler, compiled = os.environ.get("CC", "clang"), str(stem.with_suffix(".o"))
    subprocess.run([compiler, "-c", "-fPIC", *FLAGS, *includes, code, "-o", compiled], check=True)
    # Linked without the sanitizer's runtime, which atheris brings.
    subprocess.run([compiler, "-shared", compiled, "-o", library], check=True)
