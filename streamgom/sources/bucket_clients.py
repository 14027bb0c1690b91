"""A client for a bucket of S3, GCS or Azure, set up by that cloud's usual environment variables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Any

from obstore.store import from_url

#: Settings by obstore's names, which go before the environment's.
Keys = Mapping[str, str]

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


def clients_for(bucket: str, keys: Keys) -> Clients:
    """`bucket` is `SCHEME://NAME`."""
    prefixes = "AWS_", "GOOGLE_", "AZURE_"
    environment = frozenset((n, os.environ[n]) for n in os.environ if n.startswith(prefixes))
    return _connect(bucket, frozenset(keys.items()), environment)


@lru_cache(64)
def _connect(bucket: str, keys: frozenset[tuple[str, str]], _environment: object) -> Clients:
    scheme, _, name = bucket.partition("://")
    settings = _s3_settings(name, dict(keys)) if scheme == "s3" else dict(keys)
    connect: Any = partial(from_url, bucket, retry_config=_RETRIES, **settings)
    watchful = _OPTIONS | {"read_timeout": timedelta(seconds=SILENCE_SECONDS)}
    return Clients(connect(client_options=watchful), connect(client_options=_OPTIONS))


def _s3_settings(name: str, keys: Keys) -> dict[str, Any]:
    endpoint = keys.get("endpoint") or os.environ.get("AWS_ENDPOINT_URL_S3")
    endpoint = endpoint or os.environ.get("AWS_ENDPOINT_URL")
    # Not every store that speaks S3 can delete in bulk.
    settings: dict[str, Any] = {**keys, "disable_bulk_delete": True}
    if endpoint:
        settings["endpoint"] = ("" if "://" in endpoint else "https://") + endpoint.rstrip("/")
    if not {"region", "access_key_id"} <= keys.keys():
        settings = _ask_botocore(name, settings.get("endpoint"), "access_key_id" in keys) | settings
    return settings


def _ask_botocore(name: str, endpoint: str | None, has_keys: bool) -> dict[str, Any]:
    """obstore knows neither profiles nor single sign-on, and cannot find a bucket's region."""
    from botocore import UNSIGNED, client, exceptions, session  # type: ignore[import-untyped]

    aws = session.get_session()
    try:
        credentials = None if has_keys else aws.get_credentials()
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
    settings = {"region": region or "us-east-1"}
    if credentials:
        return settings | {"credential_provider": partial(_current_keys, credentials)}
    return settings | {"skip_signature": not has_keys}


def _current_keys(credentials: Any) -> dict[str, Any]:
    keys = credentials.get_frozen_credentials()
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "token": keys.token,
        "expires_at": datetime.now(UTC) + _CREDENTIALS_LAST,
    }
