"""The speaker network as a scorer."""
