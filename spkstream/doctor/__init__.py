"""Diagnostics of this machine and its configuration, each with a hint for the fix."""
