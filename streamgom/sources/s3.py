"""S3, and the stores that speak its protocol, set up by the usual AWS environment variables."""

import os
from functools import cache
from typing import Any


def s3_filesystem(bucket: str) -> Any:
    """A `pyarrow.fs.S3FileSystem` for this bucket. Raises `OSError` if it cannot be found."""
    from pyarrow import fs

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region:
        region = "us-east-1" if endpoint else _region_of(bucket)
    return fs.S3FileSystem(
        endpoint_override=endpoint, region=region, connect_timeout=10, request_timeout=60
    )


@cache
def _region_of(bucket: str) -> str:
    from pyarrow import fs

    return str(fs.resolve_s3_region(bucket))
