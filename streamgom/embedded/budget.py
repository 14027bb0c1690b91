"""How a run shares out its memory and cores."""

from dataclasses import dataclass

from streamgom.config.base import core_count
from streamgom.config.run import RunSettings

#: A smaller block spends more of its time in Python, and folds into more spans. From 32 MiB on,
#: glibc would give each buffer back to the system and fault it in again.
BLOCK_BYTES = 30 << 20


@dataclass(frozen=True)
class Budget:
    memory: int
    threads: int

    @classmethod
    def of(cls, settings: RunSettings) -> "Budget":
        return cls(int(settings.memory), settings.threads or core_count())

    @property
    def block_bytes(self) -> int:
        """A thread holds up to three blocks' worth at once. Together they get three eighths."""
        return max(1, min(BLOCK_BYTES, self.memory // (8 * self.threads)))

    @property
    def buffer_bytes(self) -> int:
        return max(1, self.memory // 3)

    @property
    def slice_bytes(self) -> int:
        """Merging holds up to three slices, and copies each about twice."""
        return max(1, self.memory // 24)
