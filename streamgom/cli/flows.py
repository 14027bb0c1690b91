from typing import Annotated

from streamgom.cli.options import Files, RunFlags, Strict, given, switch, text, with_groups


@with_groups
def flows(
    files: Files,
    *,
    protocols: Annotated[str | None, text("LIST", "Any of tcp,udp,icmp. [default: tcp]")] = None,
    timeout: Annotated[
        str | None, text("DURATION", "A longer silence ends a flow. [default: 5m]")
    ] = None,
    close_wait: Annotated[
        str | None, text("DURATION", "The same, once a flow has closed. [default: 5s]")
    ] = None,
    datagram_timeout: Annotated[
        str | None, text("DURATION", "The same, for UDP and ICMP. [default: 1m]")
    ] = None,
    max_duration: Annotated[
        str | None, text("DURATION", "Cut a connection into rows no longer than this.")
    ] = None,
    by_vlan: Annotated[bool, switch("--by-vlan", "Keep each VLAN's flows apart.")] = False,
    by_tunnel: Annotated[bool, switch("--by-tunnel", "Keep each overlay's flows apart.")] = False,
    tunnel_depth: Annotated[
        int | None, text("N", "Open up to this many nested tunnels. [default: 4]")
    ] = None,
    strict: Strict = False,
    run: RunFlags,
) -> None:
    """Turn packet captures into TCP, UDP and ICMP flows, like Zeek.

    \b
    Examples:
      streamgom flows trace.pcap
      streamgom flows captures/ --protocols tcp,udp,icmp --to out/
      tcpdump -c 100000 -w - | streamgom flows -
    """
    from streamgom.cli.running import parse_flags, run_on_files

    job = given(kind="flows", timeout=timeout, close_wait=close_wait, max_duration=max_duration)
    job |= given(protocols=protocols, datagram_timeout=datagram_timeout)
    job |= given(by_tunnel=by_tunnel, tunnel_depth=tunnel_depth)
    config = parse_flags({"job": job, "input": given(by_vlan=by_vlan, strict=strict)})
    run_on_files(config, files, run)
