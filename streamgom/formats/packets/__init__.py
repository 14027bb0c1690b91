"""Packet captures: pcap and pcapng files, read down to their TCP headers."""

from streamgom.config.input import InputSettings
from streamgom.formats.packets.captures import open_captures
from streamgom.formats.packets.decoder import PacketDecoder
from streamgom.formats.packets.tables import open_packet_table
from streamgom.model.records import Decoder

__all__ = ["open_captures", "open_packet_table", "packet_decoder"]


def packet_decoder(settings: InputSettings) -> Decoder:
    """Reads the records of a capture's blocks."""
    return PacketDecoder(settings.by_vlan)
