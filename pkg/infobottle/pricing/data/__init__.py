"""Panels of stocks in memory."""
