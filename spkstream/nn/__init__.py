"""Neural network layers and the shipped weights."""
