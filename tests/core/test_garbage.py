import gc

import pytest

from holdpace.garbage import collector_paused


def test_an_error_ends_the_pause():
    with pytest.raises(ZeroDivisionError), collector_paused():
        1 / gc.isenabled()
    assert gc.isenabled()


def test_overlapping_pauses_do_not_add_up():
    first = collector_paused()
    first.__enter__()
    with collector_paused():
        first.__exit__(None, None, None)
        assert gc.isenabled()
    assert gc.isenabled()
