import pytest
from guest.files import charsets


@pytest.mark.parametrize(
    ("pieces", "is_valid"),
    [
        ([], True),
        ([b"plain", "é€".encode()], True),
        ([b"a\xe2", b"\x82", b"\xacb"], True),
        ([b"a\xe2\x82", b"plain", b"\xac"], False),
        ([b"plain", b"\xe2\x82"], False),
        ([b"plain", b"\xff"], False),
        ([b"\xed\xa0", b"\x80"], False),
    ],
)
def test_utf8_is_checked_across_pieces(pieces, is_valid):
    assert charsets.is_utf8(pieces) == is_valid
