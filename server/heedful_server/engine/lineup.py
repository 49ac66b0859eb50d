"""Which weights each model runs on, and which models share them."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from heedful_model.checkpoint.adapters import Lora
from heedful_model.checkpoint.hub import Checkpoint, locate, locate_base
from heedful_model.errors import LoadError
from heedful_server.config import ModelSource


class Member(NamedTuple):
    name: str
    checkpoint: Checkpoint
    weights: Checkpoint  # its own, with any adapter merged in; or else its base's
    lora: Lora | None  # if it runs on its base's


class Lineup(NamedTuple):
    members: list[Member]

    @classmethod
    def of(cls, sources: Sequence[ModelSource], *, may_grow: bool) -> "Lineup":
        """Fetches their files, or raises LoadError.

        An adapter that is alone on its base is merged, which is faster, unless others may follow.
        """
        find_base, members = cache(locate_base), []
        for name, source in sources:
            with loading(source):
                checkpoint = locate(source, find_base)
                lora = Lora.read(checkpoint.adapter) if checkpoint.adapter else None
            if checkpoint.base and lora and lora.can_share:
                members.append(Member(name, checkpoint, checkpoint.base, lora))
            else:
                members.append(Member(name, checkpoint, checkpoint, None))
        users = Counter(member.weights.revision for member in members)
        return cls(
            [
                member
                if may_grow or users[member.weights.revision] > 1
                else member._replace(weights=member.checkpoint, lora=None)
                for member in members
            ]
        )

    @property
    def runners(self) -> int:
        """One for each whole model, and one for each base that only its adapters name."""
        whole = [x.weights.revision for x in self.members if not x.lora]
        return len(whole) + len({x.weights.revision for x in self.members} - {*whole})

    def base_of(self, member: Member, on_its_runner: Container[str]) -> str:
        """An adapter's base by the name that it is served as, or else as the adapter names it.

        Of several such names, it takes the one whose runner it shares.
        """
        if not (base := member.checkpoint.base):
            return ""
        names = (x.name for x in self.members if x.checkpoint.revision == base.revision)
        return max(names, key=on_its_runner.__contains__, default=base.source)


@contextmanager
def loading(source: str) -> Iterator[None]:
    try:
        yield
    except (LoadError, OSError, MemoryError, RuntimeError) as error:  # torch's and C++'s too
        raise LoadError(f"cannot load {source}: {error}") from error
