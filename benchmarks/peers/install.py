"""The peers' packages and classes. They live in the cache, apart from streamgom's own."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.harness import CACHE, say
from tests.servers.programs import find_program, jars

FOLDER = Path(__file__).parent
_REQUIREMENTS = FOLDER / "requirements.txt"
_JVM = FOLDER / "jvm"


@cache
def python() -> Path:
    """An interpreter that has the packages of requirements.txt."""
    venv = CACHE / "venv"
    interpreter, installed = venv / "bin/python", venv / "requirements.txt"
    wanted = _REQUIREMENTS.read_text()
    if not installed.exists() or installed.read_text() != wanted:
        say(f"Installing the peers into {venv}")
        if not interpreter.exists():
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        pip = [sys.executable, "-m", "pip", "--python", interpreter]
        subprocess.run([*pip, "install", "--quiet", "-r", _REQUIREMENTS], check=True)
        installed.write_text(wanted)
    return interpreter


def libraries(peer: str) -> Path:
    """The folder of the jars that jvm/PEER.xml names."""
    return jars(_JVM / f"{peer}.xml")


@cache
def java(peer: str, main: str) -> list[str]:
    """The command that runs jvm/MAIN.java, which is compiled if it has changed."""
    classes = CACHE / "classes" / peer
    class_path = f"{classes}:{libraries(peer)}/*"
    sources = [_JVM / f"{name}.java" for name in (main, "Event", "Session")]
    compiled = classes / f"{main}.class"
    if not compiled.exists() or compiled.stat().st_mtime < max(s.stat().st_mtime for s in sources):
        options = ["-proc:none", "-cp", class_path, "-d", classes]
        subprocess.run([find_program("javac"), *options, *sources], check=True)
    # For throughput the parallel collector is the best, and a roomy heap keeps it quiet.
    tuning = ["-XX:+UseParallelGC", "-Xms3g", "-Xmx4g"]
    opened = "--add-opens=java.base/java.util=ALL-UNNAMED"
    return [find_program("java"), *tuning, opened, "-cp", class_path, main]


def package_version(package: str) -> str:
    return re.search(rf"^{package}\b.*==(.*)", _REQUIREMENTS.read_text(), re.MULTILINE)[1]


def jar_version(peer: str) -> str:
    """The version of the first dependency in jvm/PEER.xml."""
    return re.search(r"(?s)<dependency>.*?<version>(.*?)<", (_JVM / f"{peer}.xml").read_text())[1]
