"""The Wyoming speech-to-text proxy, which identifies the speaker of each voice command."""
