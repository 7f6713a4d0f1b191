"""Daemon startup, reload, signals and systemd integration."""
