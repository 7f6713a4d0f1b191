import numpy as np
import onnx
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from spkstream.scorers.network import onnx_format
from tests.support.models import write_stub_model


def test_undeclared_fields_survive_a_round_trip(tmp_path):
    path = write_stub_model(tmp_path / "stub.onnx", "nemo")
    content = onnx_format.read_model(path).SerializeToString()
    assert onnx.load_from_string(content) == onnx.load(path)


@given(arrays(st.sampled_from([*onnx_format.DATA_TYPES]), array_shapes(min_dims=0)))
def test_tensors_are_encoded_as_the_onnx_package_does(array):
    model = onnx_format.Model()
    onnx_format.add_initializer(model.graph, "name", array.T)
    (tensor,) = onnx.load_from_string(model.SerializeToString()).graph.initializer
    assert tensor == onnx.numpy_helper.from_array(array.T, "name")
    assert onnx_format.has_float_data(tensor) == (array.dtype == np.float32)
    if array.dtype == np.float32:
        np.testing.assert_array_equal(onnx_format.decode_tensor(tensor), array.T)


@given(st.integers(-9, 9) | st.text() | st.lists(st.integers(-9, 9), min_size=1))
def test_attributes_are_encoded_as_the_onnx_package_does(value):
    model = onnx_format.Model()
    onnx_format.add_attribute(model.graph.node.add(), "name", value)
    (attribute,) = onnx.load_from_string(model.SerializeToString()).graph.node[0].attribute
    assert attribute == onnx.helper.make_attribute("name", value)
