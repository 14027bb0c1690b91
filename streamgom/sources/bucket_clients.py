"""A client for a bucket of S3, GCS or Azure, set up by that cloud's usual environment variables."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Any

from obstore.store import from_url

CONNECT_SECONDS, SILENCE_SECONDS = 10, 60
#: Callers retry for longer where they can, and say meanwhile what is wrong.
_RETRIES = {"max_retries": 3, "retry_timeout": timedelta(seconds=SILENCE_SECONDS)}
_OPTIONS = {
    # Only an endpoint that the user names can be http://.
    "allow_http": True,
    "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
    "timeout": timedelta(hours=1),
}
#: botocore renews credentials at least this long before they end.
_CREDENTIALS_LAST = timedelta(minutes=10)


@dataclass(frozen=True)
class Clients:
    usual: Any
    #: The server is silent for as long as an upload takes, so this one does not mind that.
    uploading: Any


def clients_for(bucket: str) -> Clients:
    """`bucket` is `SCHEME://NAME`."""
    prefixes = "AWS_", "GOOGLE_", "AZURE_"
    return _connect(bucket, frozenset(v for v in os.environ.items() if v[0].startswith(prefixes)))


@lru_cache(64)
def _connect(bucket: str, _environment: object) -> Clients:
    scheme, _, name = bucket.partition("://")
    settings = _s3_settings(name) if scheme == "s3" else {}
    connect: Any = partial(from_url, bucket, retry_config=_RETRIES, **settings)
    watchful = _OPTIONS | {"read_timeout": timedelta(seconds=SILENCE_SECONDS)}
    return Clients(connect(client_options=watchful), connect(client_options=_OPTIONS))


def _s3_settings(name: str) -> dict[str, Any]:
    """obstore knows neither profiles nor single sign-on, and cannot find a bucket's region."""
    from botocore import UNSIGNED, client, exceptions, session  # type: ignore[import-untyped]

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if endpoint and "://" not in endpoint:
        endpoint = f"https://{endpoint}"
    aws = session.get_session()
    try:
        credentials = aws.get_credentials()
        # Only a first guess, which also picks among Amazon's partitions, such as China's.
        region = os.environ.get("AWS_REGION") or aws.get_config_variable("region")
        config = client.Config(
            signature_version=None if credentials else UNSIGNED,
            connect_timeout=CONNECT_SECONDS,
            retries={"total_max_attempts": 1},
        )
        s3 = aws.create_client("s3", region, endpoint_url=endpoint, config=config)
        answer = s3.head_bucket(Bucket=name)
    except exceptions.ClientError as refusal:  # it names the region all the same
        answer = refusal.response
    except exceptions.BotoCoreError as error:
        raise OSError(str(error)) from None
    region = answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region") or region
    # Not every store that speaks S3 can delete in bulk.
    settings: dict[str, Any] = {"region": region or "us-east-1", "disable_bulk_delete": True}
    if endpoint:
        settings["endpoint"] = endpoint.rstrip("/")
    if not credentials:
        return settings | {"skip_signature": True}
    return settings | {"credential_provider": partial(_current_keys, credentials)}


def _current_keys(credentials: Any) -> dict[str, Any]:
    keys = credentials.get_frozen_credentials()
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "token": keys.token,
        "expires_at": datetime.now(UTC) + _CREDENTIALS_LAST,
    }
