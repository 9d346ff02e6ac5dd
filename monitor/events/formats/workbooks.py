"""The cells of an Excel workbook's table, as text."""

import io
import zipfile
from collections.abc import Collection

import fastexcel
import polars as pl

from monitor.errors import UserError
from monitor.events.formats.headers import MAX_HEADER_LINE, HeaderRank, best_row, column_names


def read_workbook(
    data: bytes, expected: Collection[str], max_bytes: int
) -> tuple[tuple[str, ...], pl.DataFrame, int]:
    """The header, the cells below it and its row number, from the likeliest sheet."""
    best: tuple[HeaderRank, str, pl.DataFrame] | None = None
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            size = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist())
            if size > max_bytes:
                raise UserError(
                    f"the workbook unpacks to more than {max_bytes:,} bytes: save it as CSV"
                )
        workbook = fastexcel.read_excel(data)
        for name in workbook.sheet_names:
            cells = _sheet(workbook, name, "string")
            rows = [[cell or "" for cell in row] for row in cells.head(MAX_HEADER_LINE).rows()]
            rank = best_row(rows, expected)
            if rank and (best is None or rank.known_names > best[0].known_names):
                best = rank, name, cells
        if best is None:
            raise UserError("no sheet has a header: add a row that names the columns")
        rank, name, cells = best
        numbers = _sheet(workbook, name, "float")
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"the workbook cannot be read ({cause}): save it again, or as CSV"
        ) from None
    header = column_names([cell or "" for cell in cells.row(rank.row)])
    exact = pl.DataFrame([_unrounded(cells[name], numbers[name]) for name in cells.columns])
    return header, exact[rank.row + 1 :], rank.row + 1


def _sheet(workbook: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Numbers in full. Read as text they have nine decimals, which turns a small score to 0."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text)
