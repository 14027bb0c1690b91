"""What import-linter cannot check: the kernels, as it reads only Python, and circles of modules."""

import graphlib
import re
import tomllib
from pathlib import Path

import grimp

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "streamgom"
CYTHON = (".pyx", ".pxd", ".pxi")
IMPORT = re.compile(r"^\s*(?:from ([\w.]+) c?import|c?import ([\w.]+))", re.MULTILINE)


def contract(kind):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    return next(each for each in settings["contracts"] if each["type"] == kind)


def unseen_imports():
    """The imports made by a kernel, or of one: the importer's part of the package, and the name."""
    found = []
    for path in PACKAGE.rglob("*"):
        if path.suffix in (".py", *CYTHON):
            part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
            for name in map("".join, IMPORT.findall(path.read_text())):
                if path.suffix in CYTHON or ROOT.joinpath(name.replace(".", "/") + ".pyx").exists():
                    found.append((part, name))
    assert {("jobs", "streamgom.model._buffers"), ("merge", "streamgom.model._runs")} <= set(found)
    return found


def test_imports_by_and_of_kernels_point_down():
    layers = enumerate(contract("layers")["layers"])
    depths = {part.strip("()"): depth for depth, layer in layers for part in layer.split(" | ")}
    for part, name in unseen_imports():
        if name.startswith("streamgom."):
            other = name.split(".")[1]
            assert other == part or depths[other] > depths[part], f"{part} imports {name}"


def test_the_kernels_of_the_logic_import_no_client_and_no_clock():
    rule = contract("forbidden")
    for part, name in unseen_imports():
        if f"streamgom.{part}" in rule["source_modules"]:
            assert not set(name.split(".")) & set(rule["forbidden_modules"]), f"{part}: {name}"


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("streamgom", cache_dir=None)
    # An import of a kernel shows as one of the top package.
    imports = {m: graph.find_modules_directly_imported_by(m) - {"streamgom"} for m in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("streamgom.merge.merge") < order.index("streamgom.api")
