"""Finding the programs and jars that the servers are made of."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamgom"
POMS = Path(__file__).with_name("jars")

WHERE_FROM = {
    "java": "a JDK 17 (Debian: openjdk-17-jdk-headless)",
    "javac": "a JDK 17 (Debian: openjdk-17-jdk-headless)",
    "mvn": "Maven (Debian: maven)",
    "go": "Go (conda-forge: go)",
    "openssl": "OpenSSL (Debian: openssl)",
    "chromium": "Chromium (Debian: chromium)",
    "tshark": "TShark (Debian: tshark)",
}

# A short-lived, mostly idle JVM gains nothing from the optimising compiler or a parallel collector.
# Nor need the classes of a server be verified, which slows its start.
QUICK_JVM = (
    *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"),
    *("-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"),
)


class MissingProgramError(unittest.SkipTest):
    """pytest reports this as a skip, with the message as the reason."""


def find_program(name):
    """The path of a program on PATH or among those that `make tools` installs."""
    folders = [os.environ.get("PATH", "")]
    folders += [CACHE / folder for folder in ("tools/bin", "debian/usr/bin", "emulators")]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        fix = f"install {WHERE_FROM[name]}" if name in WHERE_FROM else "`make tools` installs it"
        raise MissingProgramError(f"{name} is not installed: {fix}")
    return found


def jars(pom):
    """The folder of a pom's runtime dependencies, which Maven fetches the first time."""
    folder = CACHE / f"{pom.stem}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{pom.stem}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            command = [find_program("mvn"), "-q", "-B", "-f", pom, "dependency:copy-dependencies"]
            partial = folder.with_suffix(".partial")
            print(f"Fetching the jars of {pom.stem} into {folder}", file=sys.stderr)
            options = ["-DincludeScope=runtime", f"-DoutputDirectory={partial}"]
            subprocess.run([*command, *options], check=True)
            partial.rename(folder)
    return folder


if __name__ == "__main__":
    for server in sorted(POMS.glob("*.xml")):
        jars(server)
