"""The thresholds of the enrolment checks.

The `_LLR` values are natural-log likelihood ratios of one voice against a stranger, on segments of
about 2.5 s. They are set on the background readers and training actors, so that a correct
enrolment is rarely refused or warned about; `python -m benchmarks.enrolment_checks CORPUS MODEL
scores` prints their distributions.
"""

MISMATCH_LLR = -2.0
"""A recording whose every segment is below this is not the person that it is added to."""
MISMATCH_WITHOUT_MODEL_LLR = -3.0
"""The same without a speaker model, when another microphone lowers a person's own scores more."""
SAME_VOICE_LLR = 5.0
"""A recording whose median is above this is that voice."""
SIMILAR_VOICE_LLR = 3.0
"""Two voices above this may be confused."""
SECOND_VOICE_LLR = -1.0
"""Two segments that are both below this, each against the other, have different speakers."""
MAX_CLIPPED_FRACTION = 0.008
"""The fraction of samples near the peak above which a recording is clipped."""
