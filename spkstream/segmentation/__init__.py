"""Tells speech from other sound, and cuts it where a new voice may begin."""
