"""Finished frames, colour, tone mapping and image files."""
