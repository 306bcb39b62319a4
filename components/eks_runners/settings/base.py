"""How every part of the model reads its keys, and how it is still read when some of them are wrong."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from eks_runners.settings.deferred import MUST_BE_KNOWN, is_output, read_around_outputs, refuse_output_keys
from eks_runners.settings.problems import fold, nearest, show, unknown_key
from eks_runners.settings.windows import DECLINED, names_windows

SALVAGE = "salvage"
"""The validation context that leaves a wrong field unread instead of failing, so that the rest can be cross-checked."""
UNREAD = object()


class UnreadError(Exception):
    """A field of a salvaged model was asked for whose value was refused. Whatever needs it cannot be judged."""


class Model(BaseModel):
    """Takes keys in camelCase, snake_case or kebab-case, refuses unknown ones, and takes an empty one as not given."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=to_camel,
        populate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )
    never_empty: ClassVar[tuple[str, ...]] = ()
    """Keys whose default is too open to stand in for an empty value."""

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: object, info: ValidationInfo) -> object:
        salvage, keys = info.context == SALVAGE, keys_of(cls)
        if not isinstance(data, Mapping) and not is_empty(data):
            if salvage:
                return dict.fromkeys(keys.values(), UNREAD)
            if is_output(data):
                raise ValueError(MUST_BE_KNOWN)
            raise ValueError(f"is {show(data)}; write a map with keys such as {', '.join(list(keys.values())[:3])}")
        refuse_output_keys(data)
        read: dict[str, object] = {}
        spelling: dict[str, str] = {}
        for given, value in data.items() if isinstance(data, Mapping) else ():
            key = keys.get(fold(str(given)))
            if key and key not in spelling:
                spelling[key] = given
                if not is_empty(value) or key in cls.never_empty:
                    read[key] = "" if value is None else value
            elif not salvage:
                # Pydantic reports this as an extra key, with its value, which is therefore the message.
                twice = key and f"is the same setting as {spelling[key]}; keep one of them"
                windows = DECLINED if names_windows(given) or names_windows(value) else None
                read[f"{given} "] = twice or windows or unknown_key(str(given), keys.values())
            elif meant := nearest(str(given), keys.values()):
                read.setdefault(meant, UNREAD)
        if salvage:
            return {to_camel(name): UNREAD for name, field in cls.model_fields.items() if field.is_required()} | read
        return read

    @field_validator("*", mode="wrap")
    @classmethod
    def _read_field(cls, value: object, read: ValidatorFunctionWrapHandler, info: ValidationInfo) -> object:
        field = info.field_name or ""
        try:
            if value is UNREAD:
                return value
            if field in _sections(cls) and not is_output(value):
                refuse_output_keys(value)
                return read(value)  # The section's own model decides about the Outputs in it.
            return read_around_outputs(cls, field, value, read)
        except ValueError:
            if info.context == SALVAGE:
                return UNREAD
            raise

    @model_validator(mode="after")
    def _forget_unread(self) -> Self:
        for name in [name for name, value in vars(self).items() if value is UNREAD]:
            del vars(self)[name]
        return self

    def given(self, *names: str) -> list[str]:
        """Those of the fields that the user set, as keys."""
        return [to_camel(name) for name in names if name in self.model_fields_set and name in vars(self)]

    def replace(self, **values: Any) -> Self:
        """A copy with values that were worked out, which therefore do not count as given."""
        copy = self.model_copy()
        vars(copy).update(values)
        return copy._forget_unread()  # type: ignore[operator,no-any-return]

    if not TYPE_CHECKING:  # Type checkers would take it for leave to use any attribute.

        def __getattr__(self, name):
            if name in type(self).model_fields:
                raise UnreadError(name)
            return super().__getattr__(name)


@cache
def keys_of(model: type[Model]) -> dict[str, str]:
    """The model's keys by their folded form."""
    return {fold(name): to_camel(name) for name in model.model_fields}


@cache
def _sections(model: type[Model]) -> set[str]:
    """The fields that hold other models."""

    def holds_model(annotation: object) -> bool:
        is_model = isinstance(annotation, type) and issubclass(annotation, Model)
        return is_model or any(map(holds_model, get_args(annotation)))

    return {name for name, field in model.model_fields.items() if holds_model(field.annotation)}


def is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
