"""Fixtures and test data builders."""
