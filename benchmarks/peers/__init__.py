"""Exporters of our scenes to the renderers that we compare with."""
