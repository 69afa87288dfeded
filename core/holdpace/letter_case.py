"""Keys and fixed words as people type them: `Status = "OK"` is `status = "ok"`."""

from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel


def in_usual_case(value: Any, kind: Any) -> Any:
    """`kind` is the type that `value` should have. Users' own names, such as params, stay as they are."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        word = value.strip().lower() if isinstance(value, str) else value
        return word if word in arguments else value
    if origin is list:
        return [in_usual_case(item, arguments[0]) for item in value] if isinstance(value, list) else value
    if origin is dict:
        return value
    if isinstance(kind, type) and issubclass(kind, BaseModel) and isinstance(value, dict):
        return _with_usual_keys(value, kind)
    for argument in arguments[:1] if origin is Annotated else arguments:
        value = in_usual_case(value, argument)
    return value


def _with_usual_keys(given: dict[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    """A key that is there in two spellings keeps the second, which validation then names."""
    kinds = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    usual: dict[str, Any] = {}
    for key, value in given.items():
        lower = key.lower()
        name = lower if lower in kinds and lower not in given and lower not in usual else key
        usual[name] = in_usual_case(value, kinds.get(name))
    return usual
