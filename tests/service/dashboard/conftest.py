import pytest

from tests.support.browser import Visitor


@pytest.fixture
def admin(api):
    browser = Visitor(api.app)
    browser.sign_in(api.token("admin"))
    return browser
