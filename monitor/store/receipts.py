"""The answers to posts of events, by `Idempotency-Key`. Writers hold the monitor's revision."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from monitor.store.positions import ConflictError
from monitor.store.statements import pieces
from monitor.store.tables import receipts

_column = receipts.c
_FIND = sa.select(_column.key_digest, _column.body_digest, _column.receipt).where(
    _column.monitor_id == sa.bindparam("monitor"),
    _column.key_digest.in_(sa.bindparam("keys", expanding=True)),
    _column.expires_at >= sa.bindparam("now"),
)
_EXPIRE = receipts.delete().where(
    _column.monitor_id == sa.bindparam("monitor"), _column.expires_at < sa.bindparam("now")
)


class StoredReceipt(NamedTuple):
    body_digest: str
    receipt: Mapping[str, Any]


def find(
    connection: sa.Connection, monitor_id: int, keys: Sequence[str], now: float
) -> dict[str, StoredReceipt]:
    return {
        key: StoredReceipt(body_digest, orjson.loads(zlib.decompress(packed)))
        for piece in pieces(keys)
        for key, body_digest, packed in connection.execute(
            _FIND, {"monitor": monitor_id, "keys": piece, "now": int(now)}
        )
    }


def add(
    connection: sa.Connection,
    monitor_id: int,
    new: Mapping[str, StoredReceipt],
    now: int,
    expires_at: int,
) -> None:
    """Also drops those whose time is up. Raises ConflictError if one of the keys is stored."""
    if not new:
        return
    connection.execute(_EXPIRE, {"monitor": monitor_id, "now": now})
    common = {"monitor_id": monitor_id, "expires_at": expires_at}
    rows = [
        {"key_digest": key, "body_digest": digest, "receipt": zlib.compress(orjson.dumps(receipt))}
        for key, (digest, receipt) in new.items()
    ]
    try:
        connection.execute(receipts.insert(), [common | row for row in rows])
    except sa.exc.IntegrityError:
        raise ConflictError("another worker has stored one of these requests") from None
