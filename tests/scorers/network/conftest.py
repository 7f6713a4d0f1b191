import onnx
import pytest

from spkstream.scorers.network import SpeakerNetwork


@pytest.fixture(scope="session")
def exported_network(model):
    return SpeakerNetwork(model, optimise=False)


@pytest.fixture(scope="session")
def hub_export(model, tmp_path_factory):
    """The default model with `count_include_pad` set, as the hub's export is reported to have."""
    export = onnx.load(model)
    attributes = [
        attribute
        for node in export.graph.node
        for attribute in node.attribute
        if attribute.name == "count_include_pad"
    ]
    assert len(attributes) == 52
    for attribute in attributes:
        attribute.i = 1
    onnx.save(export, path := tmp_path_factory.mktemp("export") / "hub.onnx")
    return path
