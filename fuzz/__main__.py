"""Fuzz the decoders under AddressSanitizer. Needs Linux, clang and atheris."""

import argparse
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from fuzz.build import ROOT, build
from fuzz.targets import ALL_TARGETS

FOLDER = ROOT / "build" / "fuzz"


def main() -> None:
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument(
        "--only", choices=ALL_TARGETS, action="append", help="a target (default: all)"
    )
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    parser.add_argument("--repeat", type=Path, help="run this saved input, and no other")
    options = parser.parse_args()
    if options.repeat and not options.only:
        parser.error("--repeat needs --only")
    if not find_spec("atheris") or not shutil.which(os.environ.get("CC", "clang")):
        parser.error("install clang, and run `pip install atheris`")

    build(FOLDER)
    failed = [name for name in options.only or ALL_TARGETS if not survives(name, options)]
    if failed:
        sys.exit(f"faults in: {', '.join(failed)}; their inputs are in {FOLDER}")


def survives(name: str, options: argparse.Namespace) -> bool:
    import atheris

    environment = os.environ | {
        "LD_PRELOAD": str(Path(atheris.path(), "asan_with_fuzzer.so")),
        # Python leaves memory to the system at exit, and a refused size is not a fault.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        # The sanitizer sees only what comes from malloc.
        "PYTHONMALLOC": "malloc",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "PYTHONPATH": str(ROOT),
    }
    inputs = options.repeat.resolve() if options.repeat else FOLDER / "corpus" / name
    command = [sys.executable, "-m", "fuzz.worker", name, str(inputs)]
    command += [f"-max_total_time={options.seconds}", f"-artifact_prefix={FOLDER}/{name}-"]
    command += ["-timeout=60", "-max_len=4096", "-verbosity=0", "-print_final_stats=1"]
    print(f"fuzzing {name}", file=sys.stderr)
    # Python looks in the working folder first, and so finds the sanitized copy.
    return subprocess.run(command, cwd=FOLDER, env=environment, check=False).returncode == 0


if __name__ == "__main__":
    main()
