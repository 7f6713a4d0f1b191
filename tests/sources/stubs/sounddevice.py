"""The real `sounddevice`, with two faults of hardware that a virtual microphone cannot have.

Every device is 48 kHz stereo only, and busy while the working directory has a file `busy`.
"""

import sys
from importlib import import_module
from pathlib import Path

sys.path.remove(str(Path(__file__).parent))
del sys.modules[__name__]
real = import_module(__name__)
open_stream = real.RawInputStream


def open_stream_with_faults(rate, block, device, channels, *arguments, **options):
    if Path("busy").exists():
        raise real.PortAudioError("Device unavailable")
    if rate != 48_000 or channels == 1:
        raise real.PortAudioError("Invalid sample rate or number of channels")
    return open_stream(rate, block, device, channels, *arguments, **options)


real.RawInputStream = open_stream_with_faults
