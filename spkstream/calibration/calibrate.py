"""`spkstream model calibrate`: the cohort and the fusion weights for another speaker network."""

from collections.abc import Callable
from pathlib import Path

from spkstream.calibration.cohort import embed_speaker, fit_cohort, measure_spectrum
from spkstream.calibration.corpus import Corpus, Speaker, build_sessions, get_session_name
from spkstream.calibration.households import simulate_household
from spkstream.calibration.regression import fit_mix
from spkstream.calibration.simulation import SceneSimulator
from spkstream.calibration.trials import collect_trials
from spkstream.codec.decoding import read_audio
from spkstream.errors import SpkstreamError
from spkstream.scorers.catalogue import choose
from spkstream.scorers.embedding.backend import EmbeddingBackend
from spkstream.scorers.embedding.extractor import EmbeddingExtractor
from spkstream.scorers.network import SpeakerNetwork
from spkstream.scorers.protocol import Arrays
from spkstream.voices.audio_files import list_files_by_speaker

MIN_HELD_BACK_SPEAKERS, MIN_COHORT_SPEAKERS = 8, 20
HOUSEHOLD_COUNT, COHORT_VOICES_PER_HOUSEHOLD = 60, 6
COHORT_SIZE = 1000
Report = Callable[[str, float], None]


def _read_corpus(directory: Path) -> tuple[Corpus, Corpus]:
    """Return the speakers for the cohort, and those with several sessions, for the fusion."""
    speakers = []
    for name, paths in list_files_by_speaker(directory).items():
        recordings = ((get_session_name(directory / name, p), read_audio(p)) for p in paths)
        if sessions := build_sessions(recordings):
            speakers.append(Speaker(name, "", sessions))
    repeated = [speaker.name for speaker in speakers if len(speaker.sessions) > 1]
    held_back = set(repeated[: max(MIN_HELD_BACK_SPEAKERS, len(speakers) // 2)])
    cohort_count = len(speakers) - len(held_back)
    if len(held_back) < MIN_HELD_BACK_SPEAKERS or cohort_count < MIN_COHORT_SPEAKERS:
        raise SpkstreamError(
            f"{directory} has {len(held_back)} speakers with two recordings and {cohort_count} "
            f"more for the cohort; calibration needs {MIN_HELD_BACK_SPEAKERS} and "
            f"{MIN_COHORT_SPEAKERS}. Give each speaker a directory, with a file or subdirectory "
            "for each day of recording."
        )
    return Corpus(speakers).split([speaker.name in held_back for speaker in speakers])


def _create_simulator(corpus: Corpus, noise_count: int) -> SceneSimulator:
    simulator = SceneSimulator(corpus, 0)
    simulator.noises = [simulator.generate_noise() for _ in range(noise_count)]
    return simulator


def calibrate(
    corpus: Path, network: SpeakerNetwork, report: Report, *, count: int = HOUSEHOLD_COUNT
) -> Arrays:
    """Return the arrays of a stored calibration, from `count` simulated households."""
    report("Reading the corpus", 0)
    directory = corpus / "background" if (corpus / "background").is_dir() else corpus
    simulator, held_back = (_create_simulator(part, count) for part in _read_corpus(directory))
    spectrum = measure_spectrum(simulator, EmbeddingExtractor(network, {}))
    extractor, voices = EmbeddingExtractor(network, spectrum), []
    for index in range(voice_count := count * COHORT_VOICES_PER_HOUSEHOLD):
        report("Embedding the cohort", index / voice_count)
        voices.append(embed_speaker(simulator, extractor.embed_audio))
    calibration = fit_cohort(spectrum, voices, COHORT_SIZE)
    backends, trials = choose(None, network, calibration=calibration), []
    for index in range(count):
        report("Listening to simulated homes", index / count)
        trials += collect_trials(held_back, simulate_household(held_back, backends), backends)
    report("Fitting", 1)
    names = [backend.name for backend in backends]
    fits = fit_mix(trials, names, names) | fit_mix(trials, names, [EmbeddingBackend.name])
    return {**calibration, **fits}
