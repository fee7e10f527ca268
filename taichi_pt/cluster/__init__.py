"""Rendering on the workers of a `dask.distributed` client."""

from taichi_pt.cluster.calls import animation, render, views

__all__ = ["animation", "render", "views"]
