"""Refusing sizes that a file claims but cannot hold, before any memory is taken for them."""

from dataclasses import dataclass

from rlkit_data.errors import FormatError
from rlkit_data.system.wording import size

MAX_PIECE_BYTES = 8 << 30
ALWAYS_ALLOWED = 256 << 20
_PIECE_RATIO, _TOTAL_RATIO = 500, 5000  # Sparse game boards shrink about 300 times.


@dataclass(frozen=True)
class Budget:
    """What a file of `stored` bytes may unpack to."""

    stored: int

    def check_piece(self, what: str, claimed: int) -> None:
        """For what has to be in memory at once, such as an episode."""
        self._check(what, claimed, _PIECE_RATIO)
        if claimed > MAX_PIECE_BYTES:
            raise FormatError(
                f"{what} would take {size(claimed)} at once, and the limit is {MAX_PIECE_BYTES >> 30} GiB. "
                "Split it into shorter episodes."
            )

    def check_total(self, what: str, claimed: int) -> None:
        """For what is read a piece at a time."""
        self._check(what, claimed, _TOTAL_RATIO)

    def _check(self, what: str, claimed: int, ratio: int) -> None:
        if not 0 <= claimed <= max(ALWAYS_ALLOWED, ratio * self.stored):
            raise FormatError(
                f"{what} claims {size(min(abs(claimed), 10**30))}, which is absurd in a file of "
                f"{size(self.stored)}. If the file is sound, save it without compression."
            )
