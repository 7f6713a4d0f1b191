"""Trains every file in `spkstream/nn/weights`. It is not part of the wheel."""
