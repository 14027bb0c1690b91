"""The chart of docs/performance.md, drawn from the saved results."""

import subprocess

from benchmarks import results
from benchmarks.harness import Options, say
from benchmarks.peers import install
from benchmarks.process import ROOT


def run(options: Options) -> None:
    """Matplotlib is large, so it is installed with the peers and not with the project."""
    picture = ROOT / "docs" / "performance.svg"
    subprocess.run(
        [install.python(), install.FOLDER / "draw.py", results.FOLDER, picture], check=True
    )
    say(f"Wrote {picture}")
