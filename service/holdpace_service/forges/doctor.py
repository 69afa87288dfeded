"""The findings of `holdpace doctor` that are alike on every forge."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from holdpace.api.forges import Diagnosis
from holdpace.errors import HoldpaceError
from holdpace.text import one_line
from holdpace_service.outbox.worker import TryLaterError

_INSTALL = "install the webhook again with holdpace forge connect, or mend it in the repository's settings"


@dataclass(frozen=True)
class Hook:
    id: int
    url: str
    active: bool
    lacking_events: set[str]
    last_failure: str | None = None


def diagnose(
    account: Callable[[], str],
    lacking: Callable[[], list[str]],
    hooks: Callable[[], Iterable[Hook]],
    webhook_url: str | None,
    grant: str,
) -> list[Diagnosis]:
    found = []
    subject, fix = "forge credentials", "check the forge's address and the credentials, and connect again"
    try:
        found.append(Diagnosis(subject=subject, state="ok", found=f"acts as {one_line(account())}"))
        subject, fix = "forge permissions", f"check the repository's name, and {grant}"
        if missing := lacking():
            found.append(
                Diagnosis(subject=subject, state="problem", found=f"lacks {', '.join(missing)}", fix=grant)
            )
        else:
            found.append(Diagnosis(subject=subject, state="ok", found="none that can be read is lacking"))
    except TryLaterError as error:
        return [*found, Diagnosis(subject=subject, state="warning", found=str(error), fix="ask again then")]
    except HoldpaceError as error:
        return [*found, Diagnosis(subject=subject, state="problem", found=str(error), fix=fix)]
    return [*found, _webhook(hooks, webhook_url)]


def _webhook(hooks: Callable[[], Iterable[Hook]], url: str | None) -> Diagnosis:
    def warning(found: str, fix: str = _INSTALL) -> Diagnosis:
        # Never a problem, since polling finds the same things later.
        return Diagnosis(subject="webhook", state="warning", found=found, fix=fix)

    if url is None:
        return Diagnosis(subject="webhook", state="ok", found="none: the service polls")
    try:
        hook = next((hook for hook in hooks() if hook.url == url), None)
    except HoldpaceError as error:
        return warning(
            f"cannot list the webhooks: {error}", f"see in the repository's settings that one goes to {url}"
        )
    if hook is None:
        return warning(f"the repository has no webhook to {url}")
    if not hook.active:
        return warning("the webhook is switched off")
    if hook.lacking_events:
        return warning(f"the webhook does not send {', '.join(sorted(hook.lacking_events))}")
    if hook.last_failure:
        return warning(
            f"the last delivery failed: {one_line(hook.last_failure)}", f"let the forge reach {url}"
        )
    return Diagnosis(subject="webhook", state="ok", found=f"goes to {url}")
