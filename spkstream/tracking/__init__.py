"""From scores to posteriors, speaker activity, turns and presence."""
