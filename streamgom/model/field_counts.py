"""How the fields that expressions read have fared, so that no column is null in silence."""

from collections import Counter
from dataclasses import dataclass, field

from streamgom.model.names import nearest

#: How many of the input's names are kept, to suggest one for a field that is never there.
MOST_NAMES = 2000


@dataclass(frozen=True)
class FieldCounts:
    records: int = 0
    #: For each field that is read, the records that have a value for it.
    present: dict[str, int] = field(default_factory=dict)
    #: By expression and the type wanted of it, the values that would not convert, and the first.
    unconverted: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], str] = field(default_factory=dict)
    #: Fields that the input was seen to have.
    names: frozenset[str] = frozenset()

    def __add__(self, other: "FieldCounts") -> "FieldCounts":
        if not (self.records and other.records):
            return self if self.records else other
        present = {name: count + self.present.get(name, 0) for name, count in other.present.items()}
        return FieldCounts(
            self.records + other.records,
            self.present | present,
            self.unconverted + other.unconverted,
            other.examples | self.examples,
            self.names | other.names if len(self.names) < MOST_NAMES else self.names,
        )

    def warnings(self) -> list[str]:
        return [*self.absent().values(), *self.unconvertible().values()]

    def absent(self) -> dict[str, str]:
        """A sentence for each field that no record has."""
        sentences = {}
        for name in (name for name, count in self.present.items() if not count):
            near = None if name in self.names else nearest(name, sorted(self.names))
            sentences[name] = (
                f"none of {self.records:,} records has a value for {name!r}, so it is null in "
                f"every expression{f'; did you mean {near!r}?' if near else ''}"
            )
        return sentences

    def unconvertible(self) -> dict[tuple[str, str], str]:
        """A sentence for each expression that had values that would not convert."""
        return {
            (text, wanted): f"{text} could not be read as {wanted} in {count:,} of "
            f"{self.records:,} records, and is null there. "
            f"One value is {self.examples[text, wanted]!r}"
            for (text, wanted), count in self.unconverted.items()
        }
