"""Mutual information from samples."""
