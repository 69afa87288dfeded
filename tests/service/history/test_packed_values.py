"""The stored form of values. Databases hold it, so these literals must never change."""

from typing import get_args

from holdpace.schema import Status
from holdpace_service.history.packed_values import DISTURBED, GATED, STATUS_CODES, STATUS_OF_CODE, pack

RELEASED_CODES = {
    0: "ok",
    1: "wrong_output",
    2: "out_of_memory",
    3: "compile_error",
    4: "kernel_error",
    5: "crash",
    6: "timeout",
    7: "setup_error",
    8: "skipped",
}


def test_a_stored_code_keeps_its_status():
    assert {code: STATUS_OF_CODE[code] for code in RELEASED_CODES} == RELEASED_CODES


def test_every_status_has_a_code_of_its_own():
    assert sorted(STATUS_OF_CODE.values()) == sorted(STATUS_CODES) == sorted(get_args(Status))


def test_an_entry_is_an_offset_flags_and_a_little_endian_double():
    rows = pack(7, [(130, GATED, 5.0), (131, DISTURBED, 1.0)])
    packed = bytes.fromhex("02 01 0000000000001440  03 02 000000000000f03f")
    assert rows == [{"run_id": 7, "block": 1, "packed": packed}]
