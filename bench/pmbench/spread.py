"""A table of bigint keys at equal distances, which is the cheapest to load and to index.

The keys span the whole type, so a build packs them as it does random ones, and its sort
finds them in order.
"""

from __future__ import annotations

from dataclasses import dataclass

from .harness import Bench

LOWEST = -9 * 10**18


@dataclass(frozen=True)
class Spread:
    rows: int

    @property
    def step(self) -> int:
        return -2 * LOWEST // self.rows

    def load(self, bench: Bench) -> None:
        """Frozen, so that the table is written once and needs no VACUUM."""
        last = LOWEST + (self.rows - 1) * self.step
        bench.sql(
            "BEGIN; CREATE TABLE t (k bigint);"
            f"COPY t FROM PROGRAM 'seq {LOWEST} {self.step} {last}' (FREEZE); COMMIT; ANALYZE t"
        )

    def sample(self, count: int, seed: int) -> str:
        """A query for some of the keys, in random order."""
        # Counted from the middle, since the distance from the lowest can overflow.
        half = self.rows // 2
        place = f"(hashint8extended(n, {seed}) >> 1 & {2**62 - 1}) % {self.rows} - {half}"
        return (
            f"SELECT {LOWEST + half * self.step} + ({place}) * {self.step} AS k "
            f"FROM (SELECT generate_series(1, {count}) n) s"
        )
