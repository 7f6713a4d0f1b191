import numpy as np
import onnx
from onnx import helper, numpy_helper

from spkstream.scorers.network.campplus import read_layers
from spkstream.scorers.network.tuning import apply_tuning


def test_only_the_listed_convolutions_gain_the_product_of_their_factors():
    shapes = {"w0": (2, 1, 3), "b0": (2,), "w1": (3, 2, 1), "w2": (1, 3, 1)}
    tensors = [numpy_helper.from_array(np.ones(s, np.float32), name) for name, s in shapes.items()]
    inputs = ["x", "w0", "b0"], ["y0", "w1"], ["y1", "w2"]
    nodes = [helper.make_node("Conv", names, [f"y{i}"]) for i, names in enumerate(inputs)]
    export = onnx.ModelProto(graph=helper.make_graph(nodes, "three", [], [], tensors))
    updates = {
        "indices": np.array([0, 2]),
        "up": np.array([[1], [2], [3]], np.int8),
        "up_scales": np.full((3, 1), 0.5, np.float32),
        "down": np.array([[1], [0], [-1], [1], [1], [0]], np.int8),
        "down_scales": np.full((6, 1), 2, np.float32),
        "bias": np.array([10, 20, 0], np.float32),
    }
    apply_tuning(export, updates)
    first, second, third = read_layers(export).convolutions
    assert first.weight[:, 0].tolist() == [[2, 1, 0], [3, 1, -1]]
    assert first.bias.tolist() == [11, 21]
    assert (second.weight == 1).all()
    assert third.weight.ravel().tolist() == [4, 4, 1]
