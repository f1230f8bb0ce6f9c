"""The derivation of a request's JSON body from the signature of the method that it calls."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial, reduce
from inspect import Parameter
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    create_model,
    model_validator,
)

from ngramdb._util.arguments import parameters_of
from ngramdb.files.corpus import Texts
from ngramdb.settings import Bindings
from ngramdb.text.tokenizer import Text

# A key's JSON type and its default, as pydantic takes them. `...` means that it is required.
Keys = dict[str, tuple[Any, Any]]

# The arguments that use the server's threads, memory, disk or network. Clients never set them.
_RESOURCES = {"dask", "executor", "jobs", "memory", "preload", "progress", "spill_dir"}

_SqlValue = str | bool | int | float | None


def json_type(annotation: Any) -> Any:
    """Return the type that a JSON value must have to be passed for a Python annotation.

    Raise `TypeError` if the annotation allows anything that JSON can't express, such as a path.
    That keeps an argument which names a file from ever becoming a key.

    Lists and maps are checked only up to their first wrong item. An error for each of millions
    would take gigabytes, and hold up every other request.
    """
    if annotation == Texts:  # in Python it may also be a file, which a client must not name
        annotation = Sequence[Text]
    if annotation == Bindings:
        annotation = list[_SqlValue] | dict[str, _SqlValue]
    if annotation in (str, int, float, bool, NoneType, object):
        return annotation
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (UnionType, Union):
        return reduce(or_, map(json_type, arguments))
    if origin in (list, Sequence, Iterable):
        return Annotated[list[json_type(arguments[0])], Field(fail_fast=True)]  # type: ignore[misc]
    if origin in (dict, Mapping) and arguments[0] is str:
        values = TypeAdapter(json_type(list[arguments[1]]))  # type: ignore[valid-type]
        shortened = BeforeValidator(partial(_first_wrong_entry, values))
        return Annotated[dict[str, json_type(arguments[1])], shortened]  # type: ignore[misc]
    raise TypeError(f"{annotation} has no JSON form, so it can't be the type of a request's key")


def _first_wrong_entry(values: TypeAdapter[Any], given: Any) -> Any:
    """Return a map with only the first entry whose value is wrong, or else what was given."""
    if isinstance(given, dict):
        try:
            values.validate_python(list(given.values()), strict=True)
        except ValidationError as error:
            key = list(given)[int(error.errors()[0]["loc"][0])]
            return {key: given[key]}
    return given


def keys_of(
    method: Callable[..., Any],
    handler: Callable[..., Any] | None = None,
    without: Collection[str] = (),
) -> Keys:
    """Return the request keys for a method of `Store` or `Model`: all its arguments but resources.

    An argument with a default becomes an optional key that may be null, and then the method's own
    default applies. An argument that the route's `handler` names itself adds or replaces a key,
    with exactly the type and default written there. The arguments in `without` get no key.
    """
    own = _named_parameters(handler) if handler else {}
    keys: Keys = {}
    for name, parameter in (_named_parameters(method) | own).items():
        if name in without:
            continue
        kind = json_type(parameter.annotation)
        if parameter.default is Parameter.empty:
            keys[name] = kind, ...
        elif name in own:
            keys[name] = kind, parameter.default
        else:
            keys[name] = kind | None, None
    return keys


def _named_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """Return a function's parameters by name, but for the first and for resources."""
    _, *parameters = parameters_of(function).values()
    return {each.name: each for each in parameters if each.name not in _RESOURCES}


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_later_unknown_keys(cls, given: Any) -> Any:
        """Return a body without the unknown keys after its first, each of which is an error."""
        if not isinstance(given, dict) or len(given) <= len(known := cls.model_fields):
            return given
        unknown = next(key for key in given if key not in known)
        return {key: given[key] for key in (*known, unknown) if key in given}


def body_model(name: str, keys: dict[str, Any]) -> type[BaseModel]:
    """Return a pydantic model that accepts only these `Keys`, and converts no value's type."""
    return create_model(name, __base__=_Body, **keys)


def with_texts_cut(body: type[BaseModel], most: int) -> type[BaseModel]:
    """Return a version of a body's model that drops all `texts` after the first `most`.

    It serves where so many will be refused, to save checking millions more.
    """

    def cut(given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("texts"), list):
            del given["texts"][most:]
        return given

    validators: dict[str, Any] = {"cut": model_validator(mode="before")(cut)}
    return create_model(body.__name__, __base__=body, __validators__=validators)
