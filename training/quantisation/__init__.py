"""Fits the parameters of the default model's 8-bit form."""
