import re
from datetime import UTC, datetime

import cmarkgfm
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st

from holdpace.api.jobs import Job, Work
from holdpace.api.pulls import Acceptance, Command, Push
from holdpace_service.bot import testbed_results
from holdpace_service.bot.comment import with_commands, write_report
from holdpace_service.comparisons.selection import Selection
from holdpace_service.web.addresses import Addresses
from tests.support.runs import HEAD, compared, result

NOW = datetime(2026, 1, 5, tzinfo=UTC)
PIECES = [
    "@zz",
    "#9191",
    "<zz>",
    "/zz",
    "`",
    "```",
    "|",
    "\\",
    "[zz](zz)",
    ")",
    "]",
    "'",
    '"',
    " ",
    "**zz**",
    ":zz:",
]
names = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).filter(str.strip)


def report(testbeds, comparison, text):
    job = Job.model_construct(
        id=1, state="failed", error=text, work=Work(kind="pair", head=HEAD, branch=text)
    )
    results = [
        testbed_results.TestbedResult(name, True, "fail", job, comparison, Selection(head_run=name))
        for name in testbeds
    ]
    acceptance = Acceptance(by=text, at=NOW, reason=text, rows=[])
    push = Push.model_construct(
        number=1, head=HEAD, standing="accepted", summary="Accepted", acceptance=acceptance
    )
    written = write_report(
        push,
        [*results, testbed_results.TestbedResult(testbeds[0], True, "incomplete", job)],
        Addresses("https://perf.example", "engine"),
    )
    return with_commands(written, [Command(author=text, text=text, answer="Done.", read_at=NOW)] * 9)


@settings(max_examples=200)
@given(names, names)
def test_users_text_appears_only_as_code(name, text):
    log = f"{text}\n/zz\n```\n@zz"
    base = [result(name, 100, {name: text}), result("other", 1)]
    head = [result(name, 50, {name: text}), result("other", "crash", message=log)]
    body = report([name], compared(base, head), log)
    html = cmarkgfm.github_flavored_markdown_to_html(body, Options.CMARK_OPT_UNSAFE)
    outside = re.sub('<code[^>]*>.*?</code>|href="https://perf.example/[^"]*"', "", html, flags=re.DOTALL)
    assert "zz" not in outside
    assert "9191" not in outside
    assert not re.search(r"^\s*/", body, re.MULTILINE), "GitLab would run it as a quick action"


def test_any_number_of_testbeds_and_rows_fits_one_comment():
    long = "🐌" * 990
    comparison = compared({f"{long}{n}": 100 for n in range(200)}, {f"{long}{n}": 50 for n in range(200)})
    for count in (1, 5, 60):
        body = report([f"{n}{long}" for n in range(count)], comparison, long)
        assert len(body.encode()) <= 60_000
        assert "Left out to fit a comment" in body
