"""Each estimate names its recipe, so that a late event amends it with the same reference."""

from collections.abc import Collection

import sqlalchemy as sa

from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import EstimationSettings, Reach, ReferenceRows
from monitor.store.large_values import cut
from monitor.store.statements import insert_for_id
from monitor.store.tables import recipes, reference_pieces


def register(
    connection: sa.Connection, monitor_id: int, reference: FittedReference, now: int
) -> tuple[int, bool]:
    """The id of the reference's recipe, and whether that is new and follows another."""
    ours = sa.select(recipes.c.digest, recipes.c.id).where(recipes.c.monitor_id == monitor_id)
    known = dict(connection.execute(ours).all())
    if (digest := reference.digest()) in known:
        return known[digest], False
    insert = recipes.insert().values(
        monitor_id=monitor_id,
        digest=digest,
        reference_digest=_store_rows(connection, reference.rows),
        reference_file=reference.file,
        settings=reference.settings.to_json(),
        reach=reference.settings.size * reference.look_back,
        created_at=now,
    )
    return insert_for_id(connection, insert), bool(known)


def _store_rows(connection: sa.Connection, rows: ReferenceRows) -> str:
    """Store the rows, unless another recipe has the same ones. Returns their digest."""
    digest = rows.digest()
    stored = sa.select(reference_pieces.c.piece).where(reference_pieces.c.digest == digest)
    if connection.scalar(stored.limit(1)) is None:
        insert = reference_pieces.insert().values(digest=digest)
        for piece, data in enumerate(cut(rows.to_bytes())):
            connection.execute(insert.values(piece=piece, data=data))
    return digest


def load(connection: sa.Connection, recipe_id: int) -> FittedReference:
    """Fit a stored recipe again."""
    row = connection.execute(sa.select(recipes).where(recipes.c.id == recipe_id)).one()
    settings = EstimationSettings.from_json(row.settings)
    return FittedReference(settings, rows(connection, recipe_id), row.reference_file)


def rows(connection: sa.Connection, recipe_id: int) -> ReferenceRows:
    digest = connection.scalar(
        sa.select(recipes.c.reference_digest).where(recipes.c.id == recipe_id)
    )
    query = sa.select(reference_pieces.c.data).order_by(reference_pieces.c.piece)
    data = connection.scalars(query.where(reference_pieces.c.digest == digest))
    return ReferenceRows.from_bytes(b"".join(data))


def settings(connection: sa.Connection, recipe_ids: Collection[int]) -> list[EstimationSettings]:
    query = sa.select(recipes.c.settings).where(recipes.c.id.in_(recipe_ids))
    return [EstimationSettings.from_json(text) for text in connection.scalars(query)]


def reaches(connection: sa.Connection, monitor_id: int) -> dict[int, int]:
    """By recipe id, how far before a window's end the panes lie that make it due."""
    query = sa.select(recipes.c.id, recipes.c.reach).where(recipes.c.monitor_id == monitor_id)
    return dict(connection.execute(query).all())


def adaptive_reaches(
    connection: sa.Connection, monitor_id: int, labelled: bool
) -> dict[int, Reach]:
    """By id, the further reach of the recipes that have an adaptive quantifier."""
    query = sa.select(recipes.c.id, recipes.c.settings).where(recipes.c.monitor_id == monitor_id)
    return {
        recipe_id: reach
        for recipe_id, text in connection.execute(query)
        if (reach := EstimationSettings.from_json(text).adaptive_reach(labelled)).whole
    }
