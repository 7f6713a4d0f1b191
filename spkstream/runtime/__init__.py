"""Threads, tasks, network addresses and text files."""
