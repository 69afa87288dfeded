"""Column types that behave the same on SQLite and on PostgreSQL."""

import hashlib
import json
from datetime import UTC, datetime

from sqlalchemy import BigInteger, DateTime, Dialect, Integer, MetaData, String, TypeDecorator

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite numbers rows by itself only for a key of type INTEGER, which has 64 bits there.
Id = BigInteger().with_variant(Integer(), "sqlite")
# Byte order, so that the ids with one prefix are one range of the index in every locale.
CommitText = String(64).with_variant(String(64, collation="C"), "postgresql")


class UtcTime(TypeDecorator[datetime]):
    """Kept without a zone, so that neither the server's zone nor SQLite's lack of one matters."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        # A third of the time of `replace`, which counts in a long history.
        return value and datetime.combine(value, value.time(), UTC)


def lookup_key(*names: str) -> bytes:
    """What an index holds in place of names: PostgreSQL refuses an entry over 2,704 bytes."""
    return hashlib.sha256(json.dumps(names).encode()).digest()[:16]
