import pytest

from acugen.common.text import decode_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_names_the_encoding(encoding):
    assert decode_text("\N{BYTE ORDER MARK}größe".encode(encoding)) == "größe"


def test_text_with_no_mark_is_utf8():
    assert decode_text("größe".encode()) == "größe"
