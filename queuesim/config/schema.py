"""Look up what a scenario may hold at a path, in the classes that define its tables."""

from collections.abc import Iterable
from types import NoneType
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo


def tables_in(annotation: Any) -> list[type[BaseModel]]:
    """The tables that a value may be or may list."""
    if parts := get_args(annotation):
        return [table for part in parts for table in tables_in(part)]
    return (
        [annotation] if isinstance(annotation, type) and issubclass(annotation, BaseModel) else []
    )


def fields_at(schema: type[BaseModel], path: Iterable[str | int]) -> list[FieldInfo]:
    """The definitions of the key at the end of `path`: several where tables come in kinds."""
    tables, fields = [schema], list[FieldInfo]()
    for step in path:
        fields = [
            f for t in tables for key, f in t.model_fields.items() if (f.alias or key) == step
        ]
        if isinstance(step, str):
            tables = [table for field in fields for table in tables_in(field.annotation)]
    return fields


def may_be_none(field: FieldInfo) -> bool:
    return NoneType in get_args(field.annotation)
