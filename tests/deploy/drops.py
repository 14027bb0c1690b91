"""Log files for a bucket, and the rows that they must become."""

import gzip
import json

from examples.traffic import combined_lines
from examples.visits import generate
from tests.servers.commands import run_streamgom


def write_logs(folder, events, hosts):
    """Gzipped logs of some web servers behind one balancer, so sessions span the files."""
    folder.mkdir(parents=True)
    paths = [folder / f"web-{host}.log.gz" for host in range(hosts)]
    for batch in generate(events):
        lines = combined_lines(batch, "\n").to_pylist()
        for host, path in enumerate(paths):
            with gzip.open(path, "at", compresslevel=1) as log:
                log.write("".join(lines[host::hosts]))
    return paths


def upload(paths, s3, bucket):
    filesystem = s3.filesystem()
    for path in paths:
        key = f"{bucket.removeprefix('s3://')}/{path.name}"
        with filesystem.open_output_stream(key, compression=None) as stream:
            stream.write(path.read_bytes())


def embedded_rows(paths, folder):
    run_streamgom("sessions", *paths, "--to", folder)
    return stored_rows(folder)


def stored_rows(source, env=None):
    """What `streamgom query` gives, in order of id. Nothing, while it cannot read the source."""
    found = run_streamgom("query", source, "--json", env=env, exit_code=None)
    return sorted(map(json.loads, found.stdout.splitlines()), key=lambda row: row["id"])
