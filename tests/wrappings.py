"""The link layers and tunnels that an IP packet may come in, each as a function of its bytes."""

import struct

from tests.captures import ETHERNET, Packet, ether_type, ethernet, ip_bytes

MACS = b"\2" * 12
OUTER = Packet(0, ("203.0.113.1", 0), ("203.0.113.2", 0), "", 0)
OUTER_6 = Packet(0, ("2001:db8:f::1", 0), ("2001:db8:f::2", 0), "", 0)


def snap(ip, organisation=b"\0\0\0"):
    return b"\xaa\xaa\3" + organisation + ether_type(ip) + ip


def in_802_3(body):
    return MACS + struct.pack(">H", len(body)) + body


def ppp_protocol(ip):
    return b"\0\x57" if ip[0] >> 4 == 6 else b"\0\x21"


def wifi(ip, kind=0x08, flags=1, more=b""):
    return bytes([kind, flags, 0, 0]) + b"\2" * 18 + bytes(2) + more + snap(ip)


def radiotap(frame, flags=0):
    return struct.pack("<HHIB", 0, 9, 2, flags) + frame


def nflog(ip, order="<"):
    prefix = struct.pack(order + "HH", 7, 10) + b"in\0\0"
    payload = struct.pack(order + "HH", 4 + len(ip), 9) + ip + bytes(-len(ip) % 4)
    return bytes([10 if ip[0] >> 4 == 6 else 2, 0, 0, 1]) + prefix + payload


#: Each with its link type.
LINKS = {
    "snap": (1, lambda ip: in_802_3(snap(ip))),
    "snap_bridged": (1, lambda ip: in_802_3(snap(ip, b"\0\0\xf8"))),
    "snap_in_vlan": (1, lambda ip: MACS + b"\x81\0\0\5" + in_802_3(snap(ip))[12:]),
    "fabricpath": (1, lambda ip: MACS + b"\x89\x03\0\x60" + ethernet(ip, [5])),
    "pbb": (1, lambda ip: MACS + b"\x88\xa8\0\1\x88\xe7\0\0\0\7" + ethernet(ip)),
    "vn_tag": (1, lambda ip: MACS + b"\x89\x26\x80\1\0\2" + ethernet(ip, [5])[12:]),
    "e_tag": (1, lambda ip: MACS + b"\x89\x3f" + bytes(6) + ethernet(ip)[12:]),
    "nflog": (239, nflog),
    "ppp": (9, lambda ip: b"\xff\3" + ppp_protocol(ip) + ip),
    "ppp_compressed": (9, lambda ip: ppp_protocol(ip)[1:] + ip),
    "ppp_serial": (50, lambda ip: b"\xff\3" + ppp_protocol(ip) + ip),
    "ppp_with_direction": (204, lambda ip: b"\1\xff\3" + ppp_protocol(ip) + ip),
    "cisco_hdlc": (104, lambda ip: b"\x0f\0" + ether_type(ip) + ip),
    "wifi": (105, wifi),
    "wifi_qos_ht": (105, lambda ip: wifi(ip, 0x88, 0x81, bytes(6))),
    "wifi_four_addresses": (105, lambda ip: wifi(ip, 0x88, 3, b"\2" * 6 + bytes(2))),
    "wifi_a_msdu": (
        105,
        lambda ip: wifi(ip, 0x88, 1, b"\x80\0" + MACS + struct.pack(">H", len(ip) + 8)),
    ),
    "radiotap": (127, lambda ip: radiotap(wifi(ip))),
    "radiotap_padded": (127, lambda ip: radiotap(wifi(ip, 0x88, 1, bytes(4)), flags=0x20)),
    "ppi": (192, lambda ip: struct.pack("<HHI", 0, 8, 105) + wifi(ip)),
}


def udp(body, port, source=49152):
    return struct.pack(">4H", source, port, 8 + len(body), 0) + body


def over_udp(body, port, outer=OUTER):
    return ip_bytes(outer, udp(body, port), protocol=17)


def vxlan(ip, number=7, port=4789, outer=OUTER, vlans=()):
    return over_udp(struct.pack(">II", 8 << 24, number << 8) + ethernet(ip, vlans), port, outer)


def geneve(body, kind, options=b"", number=7):
    header = bytes([len(options) // 4, 0]) + kind + struct.pack(">I", number << 8)
    return over_udp(header + options + body, 6081)


def gre(body, kind, flags=0, fields=b""):
    return ip_bytes(OUTER, struct.pack(">H", flags) + kind + fields + body, protocol=47)


def gtp(ip, flags=0x30, more=b"", tunnel=1):
    return over_udp(struct.pack(">BBHI", flags, 255, len(more + ip), tunnel) + more + ip, 2152)


def ip_in_ip(ip, outer=OUTER):
    return ip_bytes(outer, ip, protocol=41 if ip[0] >> 4 == 6 else 4)


def erspan_3(body, last_word=b"\0\0"):
    return gre(b"\x20\0\0\7" + bytes(6) + last_word + body, b"\x22\xeb", 0x1000, bytes(4))


_AWS_OPTIONS = b"\1\x08\1\2" + bytes(8) + b"\1\x08\3\1" + bytes(4)
#: Each gives the outer IP packet.
TUNNELS = {
    "vxlan": vxlan,
    "vxlan_of_linux": lambda ip: vxlan(ip, port=8472),
    "vxlan_over_ipv6": lambda ip: vxlan(ip, outer=OUTER_6, vlans=[5]),
    "vxlan_gpe": lambda ip: over_udp(bytes([12, 0, 0, 1 + (ip[0] > 79), 0, 0, 7, 0]) + ip, 4790),
    "geneve": lambda ip: geneve(ethernet(ip), b"\x65\x58"),
    "geneve_of_aws": lambda ip: geneve(ip, ether_type(ip), _AWS_OPTIONS, number=0),
    "geneve_in_vxlan": lambda ip: vxlan(geneve(ip, ether_type(ip), _AWS_OPTIONS, number=0)),
    "gre": lambda ip: gre(ip, ether_type(ip)),
    "gre_with_all_fields": lambda ip: gre(ip, ether_type(ip), 0xB000, bytes(7) + b"\7" + bytes(4)),
    "gre_in_udp": lambda ip: over_udp(bytes(2) + ether_type(ip) + ip, 4754),
    "nvgre": lambda ip: gre(ethernet(ip), b"\x65\x58", 0x2000, b"\0\0\7\0"),
    "pptp": lambda ip: gre(
        ppp_protocol(ip) + ip, b"\x88\x0b", 0x3081, struct.pack(">HH8x", len(ip) + 2, 1)
    ),
    "erspan_1": lambda ip: gre(ethernet(ip), b"\x88\xbe"),
    "erspan_2": lambda ip: gre(
        b"\x10\0\0\7" + bytes(4) + ethernet(ip), b"\x88\xbe", 0x1000, bytes(4)
    ),
    "erspan_3": lambda ip: erspan_3(ethernet(ip)),
    "erspan_3_with_platform": lambda ip: erspan_3(b"\x0c" + bytes(7) + ethernet(ip), b"\0\1"),
    "erspan_3_of_ip": lambda ip: erspan_3(ip, b"\x08\0"),
    "ip_in_ipv4": ip_in_ip,
    "ip_in_ipv6": lambda ip: ip_in_ip(ip, OUTER_6),
    "ether_ip": lambda ip: ip_bytes(OUTER, b"\x30\0" + ethernet(ip), protocol=97),
    "mpls_in_udp": lambda ip: over_udp(b"\0\1\1\x40" + ip, 6635),
    "gtp": gtp,
    "gtp_with_sequence": lambda ip: gtp(ip, 0x32, b"\0\1\0\0"),
    "gtp_of_5g": lambda ip: gtp(ip, 0x34, b"\0\0\0\x85\1\x10\1\0"),
    "tzsp": lambda ip: over_udp(b"\1\0\0\1\0\x0a\1\x50\1" + ethernet(ip), 37008),
}

WRAPPINGS = LINKS | {
    name: (ETHERNET, lambda ip, tunnel=tunnel: ethernet(tunnel(ip)))
    for name, tunnel in TUNNELS.items()
}
