"""The docs cannot fall behind the code."""

import importlib
import json
import re
import textwrap
from importlib.metadata import entry_points
from typing import get_args

import pytest

import holdpace
from holdpace.comparison import Outcome
from holdpace.limits import Limits
from holdpace.schema import Status, UploadedRun
from holdpace_runners.checking.tolerance import TOLERANCES
from holdpace_runners.engines import ENGINES
from holdpace_runners.models import MODELS
from holdpace_runners.suite.schema import METRICS, Benchmark, Suite, SuiteRule
from tests.support.cases import cases_of
from tests.support.commands import REPOSITORY

PAGES = {page: page.read_text() for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]}
EVERYTHING = "\n".join(PAGES.values())


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", EVERYTHING, re.DOTALL)


def test_every_word_that_a_user_can_write_or_meet_is_documented():
    words = [
        *(
            field.alias or name
            for model in (Suite, Benchmark, SuiteRule, UploadedRun)
            for name, field in model.model_fields.items()
        ),
        *(f"HOLDPACE_{name.upper()}" for name in Limits.model_fields),
        *(*MODELS, *ENGINES, *METRICS, *get_args(Status), *get_args(Outcome)),
    ]
    assert [word for word in words if f"`{word}`" not in EVERYTHING] == []
    assert [
        c.name for c in entry_points(group="holdpace.commands") if f"holdpace {c.name}" not in EVERYTHING
    ] == []
    assert " | ".join(map(str, TOLERANCES.values())) in EVERYTHING


@pytest.mark.parametrize("package", ["holdpace", "holdpace_runners"])
def test_the_public_names_are_the_documented_ones(package):
    module = importlib.import_module(package)
    [row] = re.findall(rf"^\| `{package}` \|(.*)", EVERYTHING, re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", row)) == sorted(module.__all__)
    assert all(getattr(module, name) for name in module.__all__)


def test_the_examples_are_valid(tmp_path):
    assert all(cases_of(tmp_path, suite) for suite in blocks("toml"))
    assert all(UploadedRun.model_validate(json.loads(run)) for run in blocks("json"))
    assert (REPOSITORY / "examples/own_kernel/saxpy.py").read_text().partition("\n\n")[2] in blocks("python")
    for code in blocks("python"):
        exec(textwrap.dedent(code), {"holdpace": holdpace, "__name__": "docs"})


def test_links_within_the_repository_lead_somewhere():
    for page, text in PAGES.items():
        for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", text)):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (
                    f"{page.name}: {anchor}"
                )
