"""The manual's pages."""

import re

from tests.support.commands import REPOSITORY

PAGES = {page: page.read_text() for page in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]}
EVERYTHING = "\n".join(PAGES.values())


def blocks(language, text=EVERYTHING):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
