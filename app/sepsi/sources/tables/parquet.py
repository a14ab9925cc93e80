"""Data frames to a Parquet file, which need not fit in memory together."""

from collections.abc import Iterable
from shutil import copyfileobj
from typing import BinaryIO

import duckdb
import pandas as pd

from sepsi.errors import InputError
from sepsi.sources.tables.database import database, identifier, literal


def write_parquet(out: BinaryIO, frames: Iterable[pd.DataFrame]) -> None:
    with database() as (sql, scratch):
        pieces = []
        for number, frame in enumerate(frames):
            pieces.append(literal(str(scratch / f"{number}.parquet")))
            # A column of text that is all empty would be taken for one of integers.
            texts = [name for name in frame if isinstance(frame[name].dtype, pd.StringDtype)]
            cells = (
                f"#{at}{'::TEXT' * (name in texts)} AS {identifier(str(name))}"
                for at, name in enumerate(frame, 1)
            )
            try:
                sql.register("frame", frame)
                sql.execute(f"COPY (SELECT {', '.join(cells)} FROM frame) TO {pieces[-1]}")
            except (duckdb.InvalidInputException, duckdb.NotImplementedException):
                raise InputError("A column holds neither text, numbers nor times.") from None
        whole = scratch / "whole.parquet"
        sql.execute(f"COPY (FROM read_parquet([{', '.join(pieces)}])) TO {literal(str(whole))}")
        with whole.open("rb") as stream:
            copyfileobj(stream, out)
