import pytest

from holdpace.credentials import find_credentials, without_credentials


@pytest.mark.parametrize(
    ("text", "credentials"),
    [
        ("https://bot:s3cret@forge.example/a.git", "bot:s3cret@"),
        ("HTTP://bot:two words@forge.example/a.git", "bot:two words@"),
        ("https://bot:p@ss@forge.example/a@b.git", "bot:p@ss@"),
        ("fatal: unable to access 'https://s3cret@forge.example/a.git/'", "s3cret@"),
        ("postgresql://holdpace:s3cret@db/holdpace", "holdpace:s3cret@"),
        ("me:s3cret@proxy.example:3128", "me:s3cret@"),
        ("git@forge.example:team/a.git", ""),
        ("https://forge.example/a@b.git", ""),
        ("see https://forge.example or write to team@example.org", ""),
    ],
)
def test_credentials_are_found_and_nothing_else_is_removed(text, credentials):
    assert find_credentials(text) == credentials
    assert without_credentials(text) == text.replace(credentials, "")
