"""The settings page for the project's gating rules."""

from fastapi import Request, Response

from holdpace.api.housekeeping import SetRules
from holdpace.errors import HoldpaceError
from holdpace.schema import Rule
from holdpace.text import one_line
from holdpace.validation import validate
from holdpace_service.auth.access import Actor, AdminForm, AdminViewable
from holdpace_service.dashboard.forms import given, submit
from holdpace_service.dashboard.responses import render
from holdpace_service.dashboard.settings.rule_warnings import rule_warnings
from holdpace_service.dashboard.urls import addresses_of, page_router
from holdpace_service.history.catalogue import list_series
from holdpace_service.history.index import lock_history
from holdpace_service.housekeeping.edits import apply_edit
from holdpace_service.housekeeping.record import project_rules
from holdpace_service.web.forms import Fields
from holdpace_service.web.state import Db

router = page_router()


@router.get("/settings/rules")
def rules_page(request: Request, access: AdminViewable, database: Db) -> Response:
    with database.reading() as connection:
        rules = project_rules(connection, access)
        series = list_series(connection, access).series if rules else []
    warnings = rule_warnings(rules, series)
    return render(request, "settings/rules.html", rules=rules, warnings=warnings)


@router.post("/settings/rules")
def change_rules(request: Request, access: AdminForm, actor: Actor, form: Fields, database: Db) -> Response:
    def act() -> str:
        with database.writing() as connection:
            lock_history(connection, access)
            rules = project_rules(connection, access)
            rules = _without(rules, form) if form.get("do") == "remove" else [*rules, _rule_of(form)]
            apply_edit(
                connection, access, validate(SetRules, {"rules": rules, **given(form, "reason")}), actor
            )
        return addresses_of(request).page("settings", "rules")

    return submit(request, form, act, lambda: rules_page(request, access, database))


def _without(rules: list[Rule], form: dict[str, str]) -> list[Rule]:
    """The rules without the one that the form names by its number and content.

    Somebody may have changed the list since the page was shown. Then the content decides, if only one has it.
    """
    equal = [at for at, rule in enumerate(rules) if rule.model_dump_json() == form.get("rule")]
    chosen = [at for at in equal if str(at + 1) == form.get("number")] or equal
    if len(chosen) > 1:
        raise HoldpaceError("the rules have changed since the page was shown: choose the rule again")
    return [rule for at, rule in enumerate(rules) if at not in chosen]


def _rule_of(form: dict[str, str]) -> Rule:
    fields: dict[str, object] = {
        **{
            name: _fraction(name, text)
            for name, text in given(form, "min_effect", "threshold", "sensitivity").items()
        },
        **{
            name: text == "yes" for name, text in given(form, "gated", "block_unsure", "require_base").items()
        },
        **given(form, "at_most", "at_least"),
    }
    if not fields:
        raise HoldpaceError("this rule would change nothing: give it at least one setting")
    return validate(Rule, fields | given(form, "match", "metric"))


def _fraction(name: str, percentage: str) -> float:
    """Read the percentage in the field `name` as a fraction."""
    try:
        if 0 <= (number := float(percentage.removesuffix("%"))) < 100:
            return round(number / 100, 12)
    except ValueError:
        pass
    raise HoldpaceError(
        f"{name}: must be a percentage under 100, such as 2.5 (got {one_line(percentage, 60)!r})"
    )
