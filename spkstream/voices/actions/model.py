"""Actions on the speaker model."""

import re

from spkstream.errors import SpkstreamError
from spkstream.progress import Progress
from spkstream.runtime.files import write_atomically
from spkstream.voices.actions.context import ActionContext, Summary
from spkstream.voices.download import download_model
from spkstream.voices.loading import open_network
from spkstream.voices.models import ModelSource, get_calibration_path


class ModelActions(ActionContext):
    """Each returns the result of `describe_model`."""

    def describe_model(self) -> Summary:
        """Return the model and the scorers in use."""
        backend_set = self.loader.load_backends()
        model, network = backend_set.model, backend_set.network
        return {
            "model": model.name,
            "path": str(model.path) if network else None,
            "fingerprint": network.fingerprint if network else None,
            "calibrated": bool(
                network and (network.is_default_model or backend_set.calibration_arrays)
            ),
            "scorers": [backend.name for backend in backend_set.backends],
        }

    def fetch_model(self) -> Summary:
        """Download the chosen model, unless an intact copy is present."""
        model = self.loader.get_model_source()
        if model.path is None:
            raise SpkstreamError(
                "The model is set to `none`. Run `spkstream model set default`, and take `none` "
                "out of SPKSTREAM_MODEL and the configuration."
            )
        self._download_unless_usable(model)
        return self._apply_model_change()

    def set_model(self, name: str) -> Summary:
        """Choose the model `name`: a path, a name on the hub, `default` or `none`."""
        model = ModelSource.from_name(self.loader.home, name)
        self._download_unless_usable(model)
        model.save_choice(self.loader.home)
        if self.loader.get_model_source() != model:
            self.report(Progress("Saved, but SPKSTREAM_MODEL or the configuration overrides it."))
        return self._apply_model_change()

    def save_calibration(self, fingerprint: str, content: bytes) -> Summary:
        """Store `content`, packed arrays, as the calibration of the model with `fingerprint`."""
        if not re.fullmatch(r"[\w.-]+", fingerprint):
            raise SpkstreamError(f"{fingerprint!r} is not a model's fingerprint.")
        with self.loader.home.lock_for_writing():
            write_atomically(get_calibration_path(self.loader.home, fingerprint), content)
        return self._apply_model_change()

    def _download_unless_usable(self, model: ModelSource) -> None:
        """Download a hub model that is missing or damaged. Raise for an unusable local file."""
        if model.path is None:
            return
        try:
            open_network(model.path)
        except SpkstreamError:
            if not model.on_hub:
                raise
            download_model(model.name, model.path, open_network, self.report)

    def _apply_model_change(self) -> Summary:
        self._warm_caches(self.store.read_people())
        return self.describe_model()
