import gc

import pytest

from holdpace.garbage import collector_paused


def test_an_error_ends_the_pause():
    with pytest.raises(RuntimeError, match="enabled: False"), collector_paused():
        raise RuntimeError(f"enabled: {gc.isenabled()}")
    assert gc.isenabled()


def test_only_the_outer_pause_ends_it():
    with collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
    assert gc.isenabled()
