"""The instances of one `Instances` shape: their records in `scene_data`, and their bounds."""

import numpy as np

from taichi_pt import device
from taichi_pt.compiler.buffer_builder import get_float_bits
from taichi_pt.compiler.geometry.frame import NormalizedFrame, fit_frame
from taichi_pt.device import Buffer
from taichi_pt.kernels.layout.geometry import Instance, Primitive, PrimitiveType
from taichi_pt.kernels.math import EPSILON
from taichi_pt.scene.bounds import compute_bounds, iter_bounding_spheres, transform_box_corners
from taichi_pt.scene.shapes.instances import Instances
from taichi_pt.util.validation import Array


class InstanceSet:
    """Instances whose transform has a zero linear part are omitted."""

    def __init__(self, shape: Instances, render_frame: NormalizedFrame) -> None:
        spheres = list(iter_bounding_spheres([shape.mesh]))
        self.object_frame = fit_frame(spheres)
        self._shape, self._render_frame = shape, render_frame
        self._mesh_bounds = compute_bounds(spheres)
        self._written_colors: Array | None = None
        # Its `BvhGroup` assigns these:
        self.record_offset = 0  # of its first `Instance` in `scene_data`
        self.root = 0  # of the mesh's BVH
        self.first_vertex = 0  # of `boxes`, which are stored as two vertices each
        self.update_transforms()

    def __len__(self) -> int:
        return len(self._indices)

    @property
    def colors(self) -> Array | None:
        return None if self._shape.colors is None else self._shape.colors[self._indices]

    @property
    def has_edited_colors(self) -> bool:
        return self._shape.colors is not self._written_colors

    def update_transforms(self) -> None:
        self._indices = find_visible_instances(self._shape.transforms)
        matrices = _make_invertible(self._shape.transforms[self._indices, :3])
        (center, scale), linear = self._render_frame, matrices[:, :, :3]
        translation = linear @ self.object_frame.center + matrices[:, :, 3] - center
        self.matrices: Array = np.dstack([linear * self.object_frame.scale, translation]) / scale
        """(n, 3, 4), from object space to render space."""
        corners = (transform_box_corners(self._mesh_bounds, matrices) - center) / scale
        # The margin covers the rounding error of transforming a ray to object space.
        margin = 1e-5 * np.abs(self.matrices).max(axis=(1, 2))[:, None]
        boxes = [corners.min(axis=1) - margin, corners.max(axis=1) + margin]
        self.boxes: Array = np.stack(boxes, axis=1).astype(np.float32)
        """(n, 2, 3), in render space."""

    def write_records(self, scene_data: Buffer) -> None:
        matrices, colors = self.matrices.astype(np.float32).astype(np.float64), self.colors
        linear, count = matrices[:, :, :3], len(matrices)
        inverse = np.linalg.inv(linear)
        condition_number = (np.abs(linear) @ np.abs(inverse)).sum(axis=2).max(axis=1)
        linear_norm = np.abs(linear).sum(axis=2).max(axis=1)
        translation_norm = np.abs(matrices[:, :, 3]).max(axis=1)
        error_bound = 8 * EPSILON * (translation_norm + condition_number * linear_norm)
        floats = np.zeros((count, Instance.SIZE))
        for offset, values in {
            Instance.TO_WORLD: matrices.transpose(0, 2, 1).reshape(count, 12),
            Instance.TO_LOCAL: inverse.transpose(0, 2, 1).reshape(count, 9),
            Instance.COLOR: np.ones((count, 3)) if colors is None else colors,
            Instance.TRANSFORM_ERROR_BOUND: error_bound[:, None],
            Instance.HANDEDNESS: np.sign(np.linalg.det(linear))[:, None],
        }.items():
            floats[:, offset : offset + values.shape[1]] = values
        records = get_float_bits(floats)
        records[:, Instance.ROOT], records[:, Instance.INDEX] = self.root, self._indices
        device.write_array(scene_data, self.record_offset, records)
        self._written_colors = self._shape.colors

    def pack_primitives(self) -> Array:
        """Return the first three words of each instance's `Primitive`."""
        index = np.arange(len(self), dtype=np.int32)
        vertices, offsets = (
            self.first_vertex + 2 * index,
            self.record_offset + Instance.SIZE * index,
        )
        return np.column_stack([vertices, offsets, np.full_like(index, PrimitiveType.INSTANCE)])


def is_instance(primitives: Array) -> Array:
    """Return which rows of `primitives`, each starting with a `Primitive`, are instances."""
    return np.asarray(primitives[:, Primitive.TYPE] == PrimitiveType.INSTANCE)


def find_visible_instances(transforms: Array) -> Array:
    """Return the indices of the `transforms` that do not collapse the mesh to a point."""
    return np.flatnonzero(transforms[:, :3, :3].any(axis=(1, 2)))


def _make_invertible(matrices: Array) -> Array:
    """Raise, in place, the singular values of near-singular `matrices` to 1e-5 of their largest."""
    linear = matrices[:, :, :3]
    normalized = linear / np.abs(linear).max(axis=(1, 2), keepdims=True)
    is_singular = np.abs(np.linalg.det(normalized)) < 1e-5
    u, sigma, vt = np.linalg.svd(linear[is_singular])
    linear[is_singular] = u * np.maximum(sigma, 1e-5 * sigma[:, :1])[:, None] @ vt
    return matrices
