"""Look up what a scenario may hold at a path, in the classes that define its tables."""

from collections.abc import Iterable
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo


def tables_in(annotation: Any) -> list[type[BaseModel]]:
    """The tables that a value may be or may list."""
    if parts := get_args(annotation):
        return [table for part in parts for table in tables_in(part)]
    return (
        [annotation] if isinstance(annotation, type) and issubclass(annotation, BaseModel) else []
    )


def words_in(annotation: Any) -> list[str]:
    """The fixed words that a value may be."""
    if get_origin(annotation) is Literal:
        return [word for word in get_args(annotation) if isinstance(word, str)]
    return [word for part in get_args(annotation) for word in words_in(part)]


def spelled(word: Any, known: Iterable[str]) -> Any:
    """The known word that differs from this one in case alone, or else the word itself."""
    if not isinstance(word, str) or word in (known := list(known)):
        return word
    return next((other for other in known if other.casefold() == word.casefold()), word)


def fields_of(tables: Iterable[type[BaseModel]], key: object) -> list[FieldInfo]:
    return [f for t in tables for name, f in t.model_fields.items() if (f.alias or name) == key]


def fields_at(schema: type[BaseModel], path: Iterable[str | int]) -> list[FieldInfo]:
    """The definitions of the key at the end of `path`: several where tables come in kinds."""
    tables, fields = [schema], list[FieldInfo]()
    for step in path:
        fields = fields_of(tables, step)
        if isinstance(step, str):
            tables = [table for field in fields for table in tables_in(field.annotation)]
    return fields


def may_be_none(field: FieldInfo) -> bool:
    return NoneType in get_args(field.annotation)
