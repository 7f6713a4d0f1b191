"""The streaming pipeline: audio in, events out."""
