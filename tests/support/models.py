"""Minimal ONNX speaker models with sherpa-onnx's metadata."""

import onnx

FRAME_MAJOR_GRAPH = """<ir_version: 8, opset_import: ["" : 13]>
stub (float[N, T, 80] x) => (float[N, 80] y) {
    a = Abs(x)  y = ReduceMean<axes=[1], keepdims=0>(a) }"""
NEMO_GRAPH = """<ir_version: 8, opset_import: ["" : 13]>
stub (float[N, 80, T] x, int64[N] length) => (float[N, 80, T] logits, float[N, 80] y) {
    logits = Abs(x)  y = ReduceMax<axes=[2], keepdims=0>(logits) }"""
NEMO_FRAMING = {
    "feat_dim": "80",
    "window_size_ms": "25",
    "window_stride_ms": "10",
    "window_type": "hann",
}
FRAMEWORK_METADATA = {
    "wespeaker": {"normalize_samples": "0"},
    "3d-speaker": {"normalize_samples": "1", "feature_normalize_type": "global-mean"},
    "nemo": NEMO_FRAMING | {"feature_normalize_type": "per_feature"},
}


def write_stub_model(path, framework="3d-speaker", graph=None):
    """Write a model whose embedding pools the magnitude of each of 80 features over time."""
    default_graph = NEMO_GRAPH if framework == "nemo" else FRAME_MAJOR_GRAPH
    model = onnx.parser.parse_model(graph or default_graph)
    common = {"framework": framework, "sample_rate": "16000", "output_dim": "80", "language": "en"}
    onnx.helper.set_model_props(model, common | FRAMEWORK_METADATA[framework])
    onnx.save(model, path)
    return path
