"""Flows: a row for each TCP connection, and on request for UDP and ICMP, as in Zeek's conn.log."""

from streamgom.jobs.flows.job import Flows

__all__ = ["Flows"]
