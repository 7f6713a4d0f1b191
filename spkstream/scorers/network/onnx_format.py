"""The subset of ONNX's protobuf schema that is needed to read an export and write a graph.

Importing the `onnx` package takes twice as long as rebuilding the default model, and it stays
resident. Fields that are not declared here survive parsing and serialising unchanged.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

Message = Any
"""An instance of a class that protobuf generates from `_SCHEMA`."""

# Message name: {field name: (field number, type)}, as in onnx.proto. "[]" marks a repeated field.
_SCHEMA = {
    "Model": {
        "ir_version": (1, "int64"),
        "graph": (7, "Graph"),
        "opset_import": (8, "OperatorSetId[]"),
        "metadata_props": (14, "Entry[]"),
    },
    "OperatorSetId": {"domain": (1, "string"), "version": (2, "int64")},
    "Entry": {"key": (1, "string"), "value": (2, "string")},
    "Graph": {
        "node": (1, "Node[]"),
        "name": (2, "string"),
        "initializer": (5, "Tensor[]"),
        "input": (11, "ValueInfo[]"),
        "output": (12, "ValueInfo[]"),
    },
    "Node": {
        "input": (1, "string[]"),
        "output": (2, "string[]"),
        "op_type": (4, "string"),
        "attribute": (5, "Attribute[]"),
        "domain": (7, "string"),
    },
    "Attribute": {
        "name": (1, "string"),
        "i": (3, "int64"),
        "s": (4, "bytes"),
        "t": (5, "Tensor"),
        "ints": (8, "int64[]"),
        "type": (20, "int32"),
    },
    "Tensor": {
        "dims": (1, "int64[]"),
        "data_type": (2, "int32"),
        "name": (8, "string"),
        "raw_data": (9, "bytes"),
    },
    "ValueInfo": {"name": (1, "string"), "type": (2, "Type")},
    "Type": {"tensor_type": (1, "TensorType")},
    "TensorType": {"elem_type": (1, "int32")},
}
DATA_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
"""`TensorProto.DataType` for each NumPy type name."""
_INT_ATTRIBUTE, _STRING_ATTRIBUTE, _INTS_ATTRIBUTE = 2, 3, 7


def _create_model_class() -> Any:
    field_class = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="onnx_subset.proto")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared_type) in fields.items():
            type_name = declared_type.removesuffix("[]")
            label = "LABEL_OPTIONAL" if type_name == declared_type else "LABEL_REPEATED"
            field = message.field.add(name=name, number=number, label=label)
            if type_name in _SCHEMA:
                field.type, field.type_name = field_class.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = field_class.Type.Value(f"TYPE_{type_name.upper()}")
    return message_factory.GetMessages([file])["Model"]


Model = _create_model_class()


def read_model(path: Path) -> Message:
    """Parse the ONNX file `path`."""
    return Model.FromString(path.read_bytes())


def has_float_data(tensor: Message) -> bool:
    """Whether `tensor` holds raw float32 data, as PyTorch exports its parameters."""
    return tensor.data_type == DATA_TYPES["float32"] and tensor.HasField("raw_data")


def decode_tensor(tensor: Message) -> np.ndarray:
    """Return the values of a tensor for which `has_float_data` holds."""
    return np.frombuffer(tensor.raw_data, "<f4").reshape(tuple(tensor.dims))


def add_initializer(graph: Message, name: str, value: np.ndarray | np.generic) -> None:
    """Append a constant tensor to `graph`. Its type must be one of `DATA_TYPES`."""
    data_type = DATA_TYPES[value.dtype.name]
    graph.initializer.add(
        name=name, dims=value.shape, data_type=data_type, raw_data=value.tobytes()
    )


def add_attribute(node: Message, name: str, value: int | str | Sequence[int]) -> None:
    if isinstance(value, int):
        node.attribute.add(name=name, type=_INT_ATTRIBUTE, i=value)
    elif isinstance(value, str):
        node.attribute.add(name=name, type=_STRING_ATTRIBUTE, s=value.encode())
    else:
        node.attribute.add(name=name, type=_INTS_ATTRIBUTE, ints=value)


def describe_tensor(name: str, type_name: str) -> dict[str, Any]:
    """Return the fields of a graph input or output of any shape."""
    return {"name": name, "type": {"tensor_type": {"elem_type": DATA_TYPES[type_name]}}}
