"""The compile-time parameters on which a kernel is specialised, and the types that they enable."""

from typing import NamedTuple

from taichi_pt.kernels.layout.materials import MaterialRecord


class Tuning(NamedTuple):
    """All that differs between backends, fixed when a kernel is compiled."""

    width: int  # of a BVH node. 8: float boxes for SIMD. 4: quantised boxes in one cache line
    max_leaf: int
    stack: int  # traversal stack entries; the builder makes no BVH that needs more
    paired_loads: bool  # store 4-wide nodes as 64-bit floats, which CUDA loads whole
    block: int  # pixels handed to a CPU thread at once, or threads in a GPU block

    @property
    def stack_fill(self) -> int:
        """The traversal stack's initial value. CUDA would write zeros one byte at a time."""
        return int(self.width == 4)


class MaterialType:
    """Values of `MaterialRecord.TYPE`."""

    DIFFUSE = 0
    CONDUCTOR = 1
    EMISSIVE = 2
    OREN_NAYAR_PHONG = 3
    PRINCIPLED = 4  # `Principled` and `Glass`


class LightType:
    """Values of `LightRecord.TYPE`. Distant lights precede all other records."""

    DISTANT = 0
    POINT = 1  # point and spot lights
    ENVIRONMENT = 2
    EMITTERS = 3


class Features(NamedTuple):
    """What a scene uses. Code for the rest is neither compiled nor run."""

    mesh_lights: bool = False  # there are emitters to sample
    light_tree: bool = False  # and a light tree over them
    distant_lights: bool = False
    point_lights: bool = False
    environment_map: bool = False
    lens: bool = False  # or an orthographic camera
    conductor: bool = False
    oren_nayar_phong: bool = False
    principled: bool = False
    glass: bool = False  # transmission in the principled material
    coated: bool = False  # its clear coat or sheen
    smooth: bool = False
    colors: bool = False
    textures: bool = False
    normal_maps: bool = False
    cutouts: bool = False  # opacity, or culling
    analytic: bool = False  # spheres or planes
    instances: bool = False
    catchers: bool = False
    diagnostic: bool = False

    @property
    def has_light_records(self) -> bool:
        """Whether light samples have analytic lights or an environment map to choose from."""
        return self.distant_lights or self.point_lights or self.environment_map

    @property
    def ignores_occlusion(self) -> bool:
        """Whether some paths treat every ray as unoccluded."""
        return self.catchers or self.diagnostic

    @property
    def multi_lobe(self) -> bool:
        return self.oren_nayar_phong or self.principled

    @property
    def parameter_count(self) -> int:
        """How many of a `MaterialRecord`'s values its materials read."""
        if self.multi_lobe or self.normal_maps:
            return MaterialRecord.PARAMETER_COUNT
        return MaterialRecord.NORMAL if self.conductor else MaterialRecord.ROUGHNESS
