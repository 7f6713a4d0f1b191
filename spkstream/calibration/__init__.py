"""Simulated homes, and the fits that `spkstream model calibrate` shares with training."""
