"""The stages of a training run. Each returns arrays by the name of their weights file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np

from spkstream.audio.framing import FloatArray
from spkstream.calibration.calibrate import COHORT_SIZE
from spkstream.calibration.cohort import embed_speaker, fit_cohort, fit_whitening, measure_spectrum
from spkstream.calibration.households import Household, simulate_household
from spkstream.calibration.regression import fit_mix
from spkstream.calibration.simulation import SceneSimulator
from spkstream.calibration.trials import Trial, collect_trials, remove_lag
from spkstream.nn.weights import load_weights
from spkstream.scorers.catalogue import BUILT_IN, DEFAULT_BUILT_IN, choose
from spkstream.scorers.embedding.backend import EmbeddingBackend
from spkstream.scorers.embedding.extractor import EmbeddingExtractor
from spkstream.scorers.learned.backend import (
    LearnedSimilarityBackend,
    encode_audio,
    pool_embeddings,
)
from spkstream.scorers.learned.encoder import EMBEDDING_SIZE
from spkstream.scorers.network import SpeakerNetwork
from spkstream.scorers.protocol import Arrays, Backend
from spkstream.tracking.decision import Thresholds
from spkstream.tracking.fusion import CONSTANT, ScoreFusion, get_fit_key
from spkstream.tracking.model import list_fusion_names, list_scorer_versions
from training import papers, vad
from training.activity import Recording, record_scene, train_activity
from training.campplus import CamPlusPlus
from training.channels import fit_channel_axes
from training.encoder import train_encoder
from training.manifest import Dataset
from training.migration import fit_migrations
from training.parallel import create_simulator, run_in_parallel, run_simulations
from training.quantisation import fitting
from training.thresholds import BUILT_IN_BUDGETS, MODEL_BUDGETS, search_thresholds
from training.tuning import draw_batch, tune_network
from training.voice_bank import VoiceBank

TRAINING_NOISES, HELD_BACK_NOISES = 1000, 200
VOICE_VARIANTS = 24
COHORT_VOICES, ENCODER_COHORT_SIZE, COHORT_FRAMES = 1200, 400, 300
CHANNEL_VOICES = 600
HOUSEHOLDS, UNCALIBRATED_HOUSEHOLDS, PAPER_HOUSEHOLDS = 600, 16, 8
MIN_PAPER_ENROLMENT_S = 4  # what the trained NMD classifiers need
ACTIVITY_SCENES = ((600, 200), (200, 140))  # for each mix: to train on, and for thresholds
VALIDATION_SHARE = 0.25
# Another network will fit the default one's uncalibrated weights less well than it does.
UNCALIBRATED_GAIN, UNCALIBRATED_OFFSET = 0.75, -1.0
Files = dict[str, Arrays]


@dataclass
class TrainingRun:
    """What stages share. Each part is made on first use, from the weights files at that time."""

    dataset: Dataset
    model_path: Path
    scale: float

    def scale_count(self, count: int) -> int:
        return max(4, round(count * self.scale))

    @cached_property
    def simulator(self) -> SceneSimulator:
        return create_simulator(self.dataset.training, self.scale_count(TRAINING_NOISES))

    @cached_property
    def held_back(self) -> SceneSimulator:
        return create_simulator(self.dataset.held_back, self.scale_count(HELD_BACK_NOISES))

    @cached_property
    def teacher(self) -> CamPlusPlus:
        return CamPlusPlus(self.model_path)

    @cached_property
    def banks(self) -> tuple[VoiceBank, VoiceBank]:
        """To train on, and of the held-back speakers."""
        variant_count = max(2, round(VOICE_VARIANTS * self.scale))
        bank = VoiceBank(self.simulator, self.teacher, variant_count)
        return bank, VoiceBank(self.held_back, self.teacher, 1)

    @cached_property
    def network(self) -> SpeakerNetwork:
        return SpeakerNetwork(self.model_path)

    @cached_property
    def mixes(self) -> list[list[Backend]]:
        """The default with the speaker model, and without."""
        return [choose(None, self.network), choose()]

    @cached_property
    def households(self) -> list[Household]:
        simulate = partial(simulate_household, backends=self.mixes[0])
        return run_simulations(self.held_back, simulate, self.scale_count(HOUSEHOLDS), seed=3)

    @cached_property
    def trials(self) -> list[Trial]:
        """Of the first of `mixes`."""
        simulator, households, backends = self.held_back, self.households, self.mixes[0]

        def collect(index: int) -> list[Trial]:
            simulator.rng = np.random.default_rng([4, index])
            return collect_trials(simulator, households[index], backends)

        return list(chain(*run_in_parallel(collect, len(households))))

    @cached_property
    def recordings(self) -> list[tuple[list[Recording], list[Recording]]]:
        """For each of `mixes`: scenes to train on, and scenes of other households."""
        split = max(1, round(len(self.households) * VALIDATION_SHARE))
        parts = self.households[split:], self.households[:split]

        def record(mix: int, part: int) -> list[Recording]:
            backends, households = self.mixes[mix], parts[part]
            scenes = run_simulations(
                self.held_back,
                lambda simulator: record_scene(simulator, simulator.choose(households), backends),
                self.scale_count(ACTIVITY_SCENES[mix][part]),
                seed=10 + 2 * mix + part,
            )
            return list(filter(None, scenes))

        return [(record(mix, 0), record(mix, 1)) for mix in range(len(self.mixes))]


def _train_vad(run: TrainingRun) -> Files:
    scenes = vad.simulate_scenes(run.simulator, run.scale)
    held_back = vad.simulate_scenes(run.held_back, run.scale * vad.VALIDATION_SHARE)
    return {"vad": vad.train_vad(scenes, held_back, run.scale)}


def _quantise_network(run: TrainingRun) -> Files:
    batches = (
        draw_batch(run.teacher, run.banks[0], frame_count, fitting.BATCH_FRAMES).features
        for frame_count in fitting.FRAME_COUNTS
    )
    updates, arrays = load_weights("campplus_tuning"), (batch.cpu().numpy() for batch in batches)
    return {"campplus_int8": fitting.quantise_network(run.model_path, updates, arrays)}


def _fit_migrations(run: TrainingRun) -> Files:
    backend = EmbeddingBackend(run.network)
    versions = list_scorer_versions([LearnedSimilarityBackend(), backend])
    return {
        "migrations": fit_migrations(run.dataset.training.speakers, backend.extractor, versions)
    }


def _fit_cohorts(run: TrainingRun) -> Files:
    simulator, count = run.simulator, run.scale_count(COHORT_VOICES)
    simulator.rng = np.random.default_rng(2)
    spectrum = measure_spectrum(simulator, EmbeddingExtractor(run.network, {}))
    extractor = EmbeddingExtractor(run.network, spectrum)
    voices = run_simulations(simulator, lambda s: embed_speaker(s, extractor.embed_audio), count, 2)

    def encode(audio: FloatArray, narrowband: bool) -> FloatArray:
        """The speaker embedding, followed by one frame embedding."""
        encoded = encode_audio(audio, 30)
        return np.append(pool_embeddings(encoded), encoded.frame_embeddings[-1])

    encoded = np.array(run_simulations(simulator, lambda s: embed_speaker(s, encode)[0], count, 2))
    embeddings, frames = np.split(encoded, [EMBEDDING_SIZE], axis=-1)
    encoder_cohort = fit_whitening(embeddings, ENCODER_COHORT_SIZE)
    embedding = dict(fit_cohort(spectrum, voices, COHORT_SIZE))
    return {
        "encoder_cohort": {**encoder_cohort, "frames": frames[:COHORT_FRAMES, 0, 0]},
        "embedding": embedding | {"cohort": embedding["cohort"].astype(np.float16)},
    }


def _fit_channels(run: TrainingRun) -> Files:
    backend, count = EmbeddingBackend(run.network), run.scale_count(CHANNEL_VOICES)
    return {"channels": fit_channel_axes(run.simulator, backend, count)}


def _collect_other_trials(run: TrainingRun, backends: list[Backend], count: int) -> list[Trial]:
    def collect(simulator: SceneSimulator) -> list[Trial]:
        household = simulate_household(simulator, backends, MIN_PAPER_ENROLMENT_S)
        return collect_trials(simulator, household, backends)

    results = run_simulations(run.held_back, collect, run.scale_count(count), seed=7)
    return [trial for trials in results for trial in trials]


def _fit_fusion(run: TrainingRun) -> Files:
    (full, built_in), built_in_trials = map(list_fusion_names, run.mixes), remove_lag(run.trials)
    learned, nmd, embedding = full
    jobs = [(run.trials, full, mix) for mix in (full, [learned, embedding], [embedding])]
    jobs += [(built_in_trials, full, mix) for mix in (built_in, [learned], [nmd])]
    export = SpeakerNetwork(run.model_path, optimise=False)
    uncalibrated = [*choose(), EmbeddingBackend(export, {}, ceiling=np.inf)]
    names = list_fusion_names(uncalibrated)
    trials = _collect_other_trials(run, uncalibrated, UNCALIBRATED_HOUSEHOLDS)
    jobs += [(trials, names, names), (trials, names, names[-1:])]
    others = choose([name for name in BUILT_IN if name not in DEFAULT_BUILT_IN])
    trials = _collect_other_trials(run, others, PAPER_HOUSEHOLDS)
    jobs += [(trials, list_fusion_names(others), [backend.name]) for backend in others]
    results = run_in_parallel(lambda index: fit_mix(*jobs[index]), len(jobs))
    fits = {key: weights for result in results for key, weights in result.items()}
    for mix in (names, names[-1:]):
        weights = fits[get_fit_key("speaker", mix)]
        weights *= UNCALIBRATED_GAIN
        weights[-1, 0, CONSTANT] += UNCALIBRATED_OFFSET
    return {"fusion": fits}


def _train_activity(run: TrainingRun) -> Files:
    training, validation = (list(chain(*part)) for part in zip(*run.recordings, strict=True))
    return {"activity": train_activity(training, validation, run.scale)}


def _search_thresholds(run: TrainingRun) -> Files:
    found, weights = {}, load_weights("activity")
    all_trials = run.trials, remove_lag(run.trials)
    mixes = zip(
        run.mixes, all_trials, run.recordings, (MODEL_BUDGETS, BUILT_IN_BUDGETS), strict=True
    )
    for backends, trials, (_, scenes), budgets in mixes:
        names = list_fusion_names(backends)
        term_count = max(trial.terms.shape[1] for trial in trials)
        speaker_weights = np.zeros((*trials[0].measures.shape, term_count), np.float32)
        speaker_weights[: len(names)] = ScoreFusion().get_weights("speaker", names, term_count)
        thresholds = search_thresholds(trials, speaker_weights, scenes, weights, budgets)
        found[get_fit_key("thresholds", names)] = thresholds
    strictest = Thresholds(*np.max(list(found.values()), axis=0))._replace(
        guest_presence_llr=min(each.guest_presence_llr for each in found.values())
    )
    return {
        "thresholds": {
            key: np.array(each) for key, each in (found | {"default": strictest}).items()
        }
    }


STAGES: dict[str, Callable[[TrainingRun], Files]] = {
    "vad": _train_vad,
    "encoder": lambda run: {"encoder": train_encoder(*run.banks, run.scale)},
    "tuning": lambda run: {"campplus_tuning": tune_network(run.teacher, *run.banks, run.scale)},
    "quantisation": _quantise_network,
    "papers": lambda run: papers.fit_backgrounds(run.simulator.draw_speakers(papers.SPEAKER_COUNT)),
    "cohorts": _fit_cohorts,
    "channels": _fit_channels,
    "migrations": _fit_migrations,
    "fusion": _fit_fusion,
    "activity": _train_activity,
    "thresholds": _search_thresholds,
}
