"""Packet captures: pcap and pcapng files, read down to their TCP, UDP and ICMP headers.

`framing` cuts a file into a `packet` each, `captures` joins their `fragments`, and `decoder` makes
them events. `tables` gives the same packets from columns.
"""
