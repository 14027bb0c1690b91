"""Fuzzes one target: `python -m fuzz.worker TARGET CORPUS [libFuzzer's options]`."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["streamgom"]):
    import streamgom.formats.packets.captures
    from fuzz.targets import ALL_TARGETS

assert Path(streamgom.__file__).is_relative_to(Path.cwd()), "these kernels have no sanitizer"
target, corpus = ALL_TARGETS[sys.argv[1]], Path(sys.argv[2])
if not corpus.is_file():
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], *sys.argv[2:]], lambda data: data and target.run(data))
atheris.Fuzz()
