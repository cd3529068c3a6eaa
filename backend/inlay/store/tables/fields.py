"""What the tables are declared with."""

from collections.abc import Iterator
from copy import copy
from dataclasses import MISSING, field, fields
from functools import partial
from typing import Any, get_args

from sqlalchemy import Boolean, Column, Connection, Index, Integer, MetaData, String, event, text

metadata = MetaData()
required = partial(Column, nullable=False)
optional = partial(Column, nullable=True)
_SQL_TYPES = {bool: Boolean, int: Integer, str: String}


def stored(sql_type: Any = None, *, default: Any = MISSING, **options: Any) -> Any:
    """A dataclass's field that says more of its column than its annotation does."""
    about = {"type_": sql_type, **options} if sql_type else options
    if default is MISSING:
        return field(metadata=about)
    about["default"] = None if "primary_key" in options else default
    return field(default_factory=partial(copy, default), metadata=about)


def columns_of(record: Any) -> Iterator[Column[Any]]:
    """For a table whose records are handled as this dataclass."""
    for each in fields(record):
        kinds = get_args(each.type) or (each.type,)
        default = None if each.default is MISSING else each.default
        options = {"type_": _SQL_TYPES.get(kinds[0]), "default": default, **each.metadata}
        yield Column(each.name, nullable=type(None) in kinds, **options)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    index = Index(name, *columns, unique=unique)

    # As `postgresql_where`, the condition would load that dialect into every process.
    @event.listens_for(index, "before_create")
    def add_condition(_index: Index, connection: Connection, **_: Any) -> None:  # pyright: ignore[reportUnusedFunction]
        index.dialect_options[connection.dialect.name]["where"] = text(where)

    return index
