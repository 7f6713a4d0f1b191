"""Accuracy through the public API. docs/accuracy.md has the figures."""
