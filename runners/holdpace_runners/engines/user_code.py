"""Finding and calling the function that a benchmark's `python` names."""

import inspect
from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from pkgutil import resolve_name

from holdpace.errors import HoldpaceError, suggest
from holdpace_runners.suite.cases import SuiteCase


def user_function(case: SuiteCase) -> Callable[[], object]:
    """The benchmark's function, with those of the case's params that it takes already bound."""
    name = str(case.definition.python)
    try:
        function = resolve_name(name)
        signature = inspect.signature(function)
    except (ImportError, AttributeError, SyntaxError, TypeError) as error:
        raise HoldpaceError(f"python: cannot load {name}: {type(error).__name__}: {error}") from error
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    params = {key: value for key, value in case.written.items() if takes_all or key in signature.parameters}
    unfilled = [parameter for parameter in signature.parameters if parameter not in params]
    for key in case.definition.params:
        if key not in params and get_close_matches(key, unfilled, cutoff=0.75):
            raise HoldpaceError(f"params.{key}: {name} takes no such param, {suggest(key, unfilled)}")
    try:
        signature.bind(**params)
    except TypeError as error:
        raise HoldpaceError(f"python: the case's params do not fit {name}: {error}") from error
    return partial(function, **params)


def call_user_function(case: SuiteCase) -> object:
    return user_function(case)()
