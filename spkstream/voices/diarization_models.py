"""The two models that `diarize` uses. It works without either, less accurately."""

from contextlib import suppress

from spkstream.errors import SpkstreamError
from spkstream.pipeline.diarization import SegmentationModel
from spkstream.progress import Progress, ProgressCallback
from spkstream.voices.download import OPTIONAL_TIMEOUT_S, download_missing_model, download_model
from spkstream.voices.loading import RecogniserLoader
from spkstream.voices.models import SEGMENTATION_MODEL, get_download_path


def fetch_diarization_models(
    loader: RecogniserLoader, report: ProgressCallback
) -> SegmentationModel | None:
    """Download what is missing, unless the speaker model is `none`, and report any failure."""
    source = loader.get_model_source()
    if source.path is None:
        return None
    model, path = None, get_download_path(loader.home, SEGMENTATION_MODEL)
    with suppress(SpkstreamError):  # missing or damaged
        model = SegmentationModel(path)
    try:
        download_missing_model(source, report)
        if model is None:
            hint = f"copy the file to {path}"
            download_model(
                SEGMENTATION_MODEL, path, SegmentationModel, report, OPTIONAL_TIMEOUT_S, hint
            )
            model = SegmentationModel(path)
    except SpkstreamError as error:
        report(Progress(f"{error} Continuing without it, less accurately."))
    return model
