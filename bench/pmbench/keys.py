"""Keys as functions of a row's number, so that both methods get the same ones."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class KeyType:
    column: str
    expression: str
    unique: bool = False
    included: str = ""  # text computed from k, for an INCLUDE column

    def of(self, number: str) -> str:
        return self.expression.format(f"({number})::bigint")

    def series(self, first: int | str, last: int | str) -> str:
        """A query for the keys of the rows numbered from first to last."""
        # In FROM, the whole series would first be written to a temporary file.
        return f"SELECT {self.of('n')} AS k FROM (SELECT generate_series({first}, {last}) n) s"


BIGINT = KeyType("bigint", "hashint8extended({}, 0)")

KEY_TYPES = {
    "bigint": BIGINT,
    "unique": KeyType(BIGINT.column, BIGINT.expression, unique=True),
    "uuid": KeyType("uuid", "md5({}::text)::uuid"),
    "text": KeyType('text COLLATE "en-US-x-icu"', "left(md5({}::text), 12) || '@example.org'"),
    "ascending": KeyType("bigint", "{}"),
}
