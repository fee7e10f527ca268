"""Automatic framing, for a scene that has no camera."""

import numpy as np

from taichi_pt.scene.bounds import iter_bounding_spheres
from taichi_pt.scene.camera import Camera, frame_points
from taichi_pt.scene.scene import Scene
from taichi_pt.util.validation import Array


def frame_scene(scene: Scene, size: tuple[int, int]) -> Camera:
    sphere_sets = list(iter_bounding_spheres(scene.shapes))
    if not sphere_sets:
        contents = "only planes" if scene.shapes else "no shapes"
        raise ValueError(
            f"The scene is empty: it has {contents} and no camera, so add a shape or a camera"
        )
    points = np.concatenate([spheres.points for spheres in sphere_sets])
    radii: Array | float = 0
    if any(np.any(spheres.radii) for spheres in sphere_sets):
        radii = np.concatenate(
            [np.broadcast_to(spheres.radii, len(spheres.points)) for spheres in sphere_sets]
        )
    return frame_points(points, scene.up, size[0] / size[1], radii)
