"""The driver's errors as ours: which may pass, and what to do about the others."""

import re
import ssl
from typing import Any

import cassandra
from cassandra import cluster as driver
from cassandra import protocol
from cassandra.connection import ConnectionException

from streamgom.config.sink import CassandraSettings
from streamgom.errors import ConfigError, StateError, StreamgomError, UnavailableError
from streamgom.sink.address import Address
from streamgom.sink.cassandra import security
from streamgom.sink.upserting.contract import MissingError

_PASSING = (
    cassandra.RequestExecutionException,
    cassandra.OperationTimedOut,
    driver.NoHostAvailable,
    ConnectionException,
    protocol.RequestExecutionException,
    protocol.ServerError,
    protocol.OverloadedErrorMessage,
    protocol.IsBootstrappingErrorMessage,
)
FAILURES = (*_PASSING, cassandra.DriverException, protocol.ErrorMessage)
_NOT_THERE = re.compile(r"doesn't exist|does not exist|unconfigured table")


class NoAnswerError(UnavailableError):
    """No node can be reached."""


def explain(
    error: Exception, place: Address, settings: CassandraSettings, cluster: Any
) -> StreamgomError:
    local_dc = settings.local_dc
    if isinstance(error, driver.NoHostAvailable):
        known = sorted({str(host.datacenter) for host in cluster.metadata.all_hosts()})
        if local_dc and local_dc not in known and known not in ([], ["None"]):
            return ConfigError(
                f"{place}: sink.cassandra.local_dc is {local_dc!r}, "
                f"but the data centres are {', '.join(known)}"
            )
        causes = error.errors.values() if isinstance(error.errors, dict) else ()
        return _explain_no_answer(next(iter(causes), error), place, cluster)
    if isinstance(error, cassandra.Unauthorized):
        return ConfigError(
            f"{place}: {error}. Grant that, or have an administrator run the CQL "
            "that `streamgom schema CONFIG` prints"
        )
    if isinstance(error, cassandra.InvalidRequest) and _NOT_THERE.search(str(error)):
        return MissingError(f"{place}: a table is missing, or a node has not heard of it: {error}")
    if "maximum supported expiration date" in str(error):
        return ConfigError(
            f"{place}: with this ttl, rows would expire later than the cluster can record (January "
            "2038, or 2106 with storage_compatibility_mode NONE); lower sink.cassandra.ttl, or "
            "set it to 0"
        )
    if isinstance(error, _PASSING) or type(error) is cassandra.DriverException:
        return UnavailableError(
            f"{place}: the cluster cannot take the request now: {error}; if it lasts, see "
            "`nodetool status` and the nodes' logs"
        )
    return StateError(f"{place}: the server refused a request: {str(error)[:500]}")


def _explain_no_answer(cause: Exception, place: Address, cluster: Any) -> StreamgomError:
    said = str(cause)
    if isinstance(cause, cassandra.AuthenticationFailed) and "Unable to perform" not in said:
        wrong = "refused the user or password" if cluster.auth_provider else "wants a user"
        return ConfigError(
            f"{place}: the server {wrong}; set {security.USERNAME} and {security.PASSWORD}, "
            "or username and password_file under [sink.cassandra]"
        )
    if isinstance(cause, ssl.SSLCertVerificationError) or "CERTIFICATE_VERIFY_FAILED" in said:
        return ConfigError(
            f"{place}: the server's certificate is not trusted: {said}; check the host's "
            f"name, and set {security.CA_FILE} or sink.cassandra.ca_file"
        )
    return NoAnswerError(
        f"{place}: no node answers: {said}; check the address, that Cassandra is running, "
        f"and whether it wants TLS (here {'on' if cluster.ssl_context else 'off'})"
    )
