"""The reference and parameters behind each estimate, kept so that a late event can amend it."""

from dataclasses import dataclass

import sqlalchemy as sa

from monitor.store.tables import recipes, reference_pieces

# Under the smallest packet limit of any supported server.
_PIECE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Recipe:
    """A reference's rows and the estimation settings, as the tables hold them."""

    digest: str
    reference_digest: str
    reference_file: str
    settings: str
    reach: int
    reference: bytes


def register(
    connection: sa.Connection, monitor_id: int, recipe: Recipe, now: int
) -> tuple[int, bool]:
    """The recipe's id, and whether it is new and follows another."""
    ours = sa.select(recipes.c.digest, recipes.c.id).where(recipes.c.monitor_id == monitor_id)
    known = {digest: recipe_id for digest, recipe_id in connection.execute(ours)}
    if recipe.digest in known:
        return known[recipe.digest], False
    stored_pieces = sa.select(reference_pieces.c.piece).where(
        reference_pieces.c.digest == recipe.reference_digest
    )
    if connection.scalar(stored_pieces.limit(1)) is None:
        for piece, start in enumerate(range(0, len(recipe.reference), _PIECE_BYTES)):
            data = recipe.reference[start : start + _PIECE_BYTES]
            connection.execute(
                reference_pieces.insert().values(
                    digest=recipe.reference_digest, piece=piece, data=data
                )
            )
    insert = recipes.insert().values(
        monitor_id=monitor_id,
        digest=recipe.digest,
        reference_digest=recipe.reference_digest,
        reference_file=recipe.reference_file,
        settings=recipe.settings,
        reach=recipe.reach,
        created_at=now,
    )
    return connection.execute(insert.returning(recipes.c.id)).scalar_one(), bool(known)


def load(connection: sa.Connection, recipe_id: int) -> Recipe:
    row = connection.execute(sa.select(recipes).where(recipes.c.id == recipe_id)).one()
    data = connection.scalars(
        sa.select(reference_pieces.c.data)
        .where(reference_pieces.c.digest == row.reference_digest)
        .order_by(reference_pieces.c.piece)
    )
    return Recipe(
        row.digest,
        row.reference_digest,
        row.reference_file,
        row.settings,
        row.reach,
        b"".join(data),
    )


def reaches(connection: sa.Connection, monitor_id: int) -> dict[int, int]:
    """By recipe id, how far before a window's end its panes lie."""
    query = sa.select(recipes.c.id, recipes.c.reach).where(recipes.c.monitor_id == monitor_id)
    return {recipe_id: reach for recipe_id, reach in connection.execute(query)}
