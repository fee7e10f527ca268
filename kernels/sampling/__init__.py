"""Sample generation, and warps from the unit square to other domains."""
