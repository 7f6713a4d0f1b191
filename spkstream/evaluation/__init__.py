"""Evaluation against reference labels, and the file formats and plots of who spoke when."""
