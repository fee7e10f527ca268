"""A kernel's arguments, bundled to pass down as one `Template`."""

from typing import Any, NamedTuple

from taichi_pt.kernels.layout.features import Features, Tuning
from taichi_pt.kernels.layout.geometry import MAX_ROOTS


class SceneView(NamedTuple):
    """A kernel gives only the buffers that it reads."""

    tuning: Any
    features: Features
    nodes: Any = None
    primitives: Any = None
    vertices: Any = None
    faces: Any = None
    materials: Any = None
    scene_data: Any = None
    texels: Any = None
    lights: Any = None
    albedos: Any = None
    params: Any = None
    environment: Any = None
    guiding_tables: Any = None
    params_offset: Any = 0  # of the current view's `KernelParams`

    @property
    def stack_words(self) -> int:
        """The traversal stack has two words for each entry of the roots, a BVH, and an instance's BVH."""
        instance_entries = (1 + self.tuning.stack) * self.features.instances
        return 2 * int(self.tuning.stack + instance_entries + MAX_ROOTS)


class BinaryBvhView(NamedTuple):
    """The buffers of the binary BVH that the builder collapses."""

    tuning: Tuning
    leaf_count: Any
    boxes: Any
    inner_nodes: Any
    costs: Any
