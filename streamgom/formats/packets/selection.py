"""Which packets become events, and what keeps their flows apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamgom.config.flows import TUNNEL_DEPTH
from streamgom.config.input import InputSettings
from streamgom.formats.packets.packet import Content
from streamgom.model.events import Field


@dataclass(frozen=True)
class PacketSelection:
    """The fields mean what the settings of the same names do."""

    by_vlan: bool = False
    by_tunnel: bool = False
    protocols: tuple[str, ...] = ("tcp",)
    tunnel_depth: int = TUNNEL_DEPTH

    @classmethod
    def of(cls, settings: InputSettings, fields: Sequence[Field]) -> "PacketSelection":
        asked = next((f.selection for f in fields if isinstance(f, Segments)), cls())
        return replace(asked, by_vlan=settings.by_vlan)

    @property
    def wanted(self) -> int:
        """A bit for each `Content` that makes events."""
        return sum(1 << Content[name.upper()] for name in self.protocols)

    @property
    def description(self) -> str:
        flows = "TCP connection" if self.protocols == ("tcp",) else "flow"
        return " and ".join([flows, *["VLAN"] * self.by_vlan, *["tunnel"] * self.by_tunnel])


@dataclass(frozen=True, kw_only=True)
class Segments(Field):
    """The one field of the flows job."""

    selection: PacketSelection
