"""File and PCM decoding."""
