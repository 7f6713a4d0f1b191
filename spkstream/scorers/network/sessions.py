"""ONNX Runtime sessions, configured for short inputs of many lengths on one thread."""

import mmap
import os
from pathlib import Path
from typing import Any

# The serialised name and integer value of the ONNX attribute `count_include_pad = 1`.
_COUNT_INCLUDE_PAD = b"count_include_pad\x18\x01"


def map_file(path: Path) -> mmap.mmap:
    """Map `path` read-only. Unlike a large `read`, this leaves no memory in the allocator."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def create_session(model: Path | bytes, *, rewrite_graph: bool = True) -> Any:
    """Return an `onnxruntime.InferenceSession` for a model file or a serialised model.

    Args:
        model: The file, or its content.
        rewrite_graph: Whether ONNX Runtime applies its own graph optimisations.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime is imported
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # idle thread pools spin
    options.enable_mem_pattern = False  # it would store an allocation plan for every input length
    # The arena would retain every weight that the runtime frees after packing it.
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    options.log_severity_level = 4
    if not rewrite_graph:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session._model_bytes = None  # a copy of the model, used only to change execution provider
    return session


def open_exported_session(path: Path) -> Any:
    """Return a session that computes the graph in `path` as the ONNX specification defines it.

    Before version 1.29, ONNX Runtime divides the last, partial window of an `AveragePool` by the
    full kernel size if `count_include_pad` is set. Without padding the attribute has no specified
    effect, so it is cleared on such nodes.
    """
    with map_file(path) as content:
        if content.find(_COUNT_INCLUDE_PAD) < 0:
            return create_session(path)
    from spkstream.scorers.network.onnx_format import read_model

    model = read_model(path)
    for node in model.graph.node:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        is_padded = ("pads" in attributes and any(attributes["pads"].ints)) or (
            "auto_pad" in attributes and attributes["auto_pad"].s.startswith(b"SAME")
        )
        if node.op_type == "AveragePool" and "count_include_pad" in attributes and not is_padded:
            attributes["count_include_pad"].i = 0
    return create_session(model.SerializeToString())
