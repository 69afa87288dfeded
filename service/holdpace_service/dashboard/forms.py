"""Form handling: on success go on to a page, and on bad input show the form again with the reason."""

import re
from collections.abc import Callable, Mapping

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from holdpace.errors import HoldpaceError

_NEVER_REFILLED = ("csrf", "token", "private_key", "webhook_secret", "webhook")
# The forms' labels, for the fields that the API names otherwise.
_LABELS = {
    "match": "cases",
    "to": "new name",
    "days": "ends after",
    "min_effect": "minimum effect",
    "threshold": "fixed threshold",
    "block_unsure": "an unsure row blocks",
    "require_base": "a pass needs the base itself",
    "email": "e-mail address",
}
_FIELD = re.compile(r"(^|; )(?:\w+\[\d+\]\.)?([a-z_]+): ")


def submit(
    request: Request, form: Mapping[str, str], act: Callable[[], str | Response], page: Callable[[], Response]
) -> Response:
    """Carry out a form with `act`, which returns a response or the address to go on to.

    If `act` raises `HoldpaceError`, `page` is shown again with the template variables `problem` and `sent`.
    """
    try:
        if any("\0" in value for value in form.values()):
            raise HoldpaceError("a field holds a NUL character: remove it and send the form again")
        done = act()
    except HoldpaceError as error:
        sent = {name: value for name, value in form.items() if name not in _NEVER_REFILLED}
        request.state.refusal = {"problem": _with_labels(str(error)), "sent": sent}
        again = page()
        again.status_code = 422
        return again
    return RedirectResponse(done, 303) if isinstance(done, str) else done


def _with_labels(problem: str) -> str:
    """An error's text, with its fields named as the form names them."""
    return _FIELD.sub(
        lambda found: f"{found[1]}{_LABELS.get(found[2], found[2].replace('_', ' '))}: ", problem
    )


def given(form: Mapping[str, str], *names: str) -> dict[str, str]:
    """The named fields that are not blank, trimmed."""
    return {name: form[name].strip() for name in names if form.get(name, "").strip()}


def within(home: str, address: str) -> str:
    """A safe redirect target: `address` if it is a page under `home`, or else `home` itself."""
    climbs = re.search(r"(?i)\\|/(\.|%2e){2}(/|$)", address.partition("?")[0])
    return address if re.fullmatch(f"{re.escape(home)}([/?][!-~]*)?", address) and not climbs else home
