"""Sepsis labels as a table: one row per stay."""

from collections.abc import Sequence

from msgspec.structs import fields

from sepsi.clinical.infection.label import Label
from sepsi.clinical.stays.stay import Stay
from sepsi.reports.columns import Column, Columns

_TIMES = ("onset", "suspected_infection", "culture_time", "antimicrobial_time", "organ_time")


def label_columns(stays: Sequence[Stay], labels: Sequence[Label]) -> Columns:
    columns = {"encounter": Column("text", [stay.id for stay in stays])}
    for field in fields(Label):
        values = [getattr(label, field.name) for label in labels]
        if isinstance(field.default, tuple):
            columns[field.name] = Column("text", list(map(" ".join, values)))
        elif isinstance(field.default, str):
            columns[field.name] = Column("text", values)
        else:
            columns[field.name] = Column("time" if field.name in _TIMES else "integer", values)
    return columns
