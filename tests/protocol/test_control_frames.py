from hypothesis import given

from spkstream.protocol.control_wire import HEADER, decode_frame, encode_frame
from tests.support.strategies import JSON_VALUES


@given(JSON_VALUES.filter(lambda value: "nan" not in repr(value)))
def test_a_frame_carries_any_value(value):
    content = encode_frame(result=value)
    assert HEADER.unpack_from(content) == (len(content) - HEADER.size,)
    assert decode_frame(content[HEADER.size :]) == {"result": value}
