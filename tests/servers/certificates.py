"""Self-signed certificates for servers on the loopback."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.servers.programs import find_program


@dataclass(frozen=True)
class Certificate:
    """The certificate is its own authority, so clients trust `certificate` as their CA file."""

    certificate: Path
    key: Path
    key_and_certificate: Path


def make_certificate(folder, names="IP:127.0.0.1,DNS:localhost"):
    folder.mkdir(parents=True, exist_ok=True)
    made = Certificate(folder / "tls.crt", folder / "tls.key", folder / "tls.pem")
    request = "req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=streamgom-test"
    extensions = [
        f"subjectAltName={names}",
        "keyUsage=digitalSignature,keyEncipherment,keyCertSign",
    ]
    command = [find_program("openssl"), *request.split(), "-keyout", made.key]
    command += ["-out", made.certificate, *(word for e in extensions for word in ("-addext", e))]
    subprocess.run(command, check=True, capture_output=True)
    made.key_and_certificate.write_text(made.key.read_text() + made.certificate.read_text())
    return made
