"""Argument validation, optional imports and atomic file writes."""
