"""Which member of a panel gives each sample."""

from dataclasses import dataclass
from typing import NamedTuple


class Seat(NamedTuple):
    """A sample's member, by its place in the panel, and how many samples its model gave before."""

    member: int
    draw: int


@dataclass(frozen=True)
class Panel:
    """Members that give the samples in rotation. A model alone is a panel of one.

    Attributes:
        members: What tells each member's replies from those of any other.
        models: Equal for members that are one model. They count their draws together, so that
            only one of them gives the reply at temperature 0.
        deciders: The places of the members that are decision models.
    """

    members: tuple[str, ...] = ("",)
    models: tuple[str, ...] = ("",)
    deciders: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.members)

    def seat(self, index: int) -> Seat:
        """Return the seat of a sample. Its draw is the index that it has with the model alone."""
        rounds, member = divmod(index, len(self))
        model = self.models[member]
        return Seat(member, rounds * self.models.count(model) + self.models[:member].count(model))


ALONE = Panel()
