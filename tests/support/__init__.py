"""Inputs, fixtures and helpers that tests and benchmarks share."""
