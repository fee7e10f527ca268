"""Keep a scene's device buffers in sync with its edits, with one updater for each subject.

The updaters run in dependency order: geometry, materials, lights, environment. As in Cycles, each
has `tag_update`, which sets its `is_dirty` flag if an edit concerns it, and `update`, which clears
the flag. The camera and the analytic lights are packed for each render, in `view.py`.
"""

from collections.abc import Sequence

from taichi_pt import device
from taichi_pt.compiler.geometry.shape_types import get_submesh_type
from taichi_pt.compiler.geometry.updater import GeometryUpdater
from taichi_pt.compiler.lights.environment import DeviceEnvironment, EnvironmentUpdater
from taichi_pt.compiler.lights.updater import LightUpdater
from taichi_pt.compiler.materials.updater import MaterialUpdater
from taichi_pt.compiler.scene_buffers import DeviceGeometry, SceneBuffers
from taichi_pt.device import Buffer
from taichi_pt.kernels.layout.features import Features
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.shape import Shape


class ShapeCompiler:
    """Runs the geometry, material and light updaters. It is unusable after `update` raises."""

    def __init__(self, up: str) -> None:
        self.up = up
        self.compiled: DeviceGeometry | None = None
        self._geometry = GeometryUpdater(up)
        self._materials = MaterialUpdater(self._geometry)
        self._lights = LightUpdater(self._geometry, self._materials)
        self._material_buffer: Buffer = None

    def update(self, shapes: Sequence[Shape]) -> bool:
        """Bring `compiled` up to date with `shapes`, and return whether it changed."""
        geometry, materials, lights = self._geometry, self._materials, self._lights
        geometry.tag_update([s for s in shapes if not get_submesh_type(s).is_empty(s)])
        if not geometry.is_dirty:
            return False
        if self.compiled is not None:
            self.compiled.superseded.set()
        changes = geometry.update()

        materials.tag_update(changes)
        records_changed = materials.is_dirty
        repacked = materials.update() if materials.is_dirty else []
        lights.tag_update(changes, repacked)
        if lights.is_dirty:
            lights.update()
            records_changed = True
        if records_changed:
            lights.write_submesh_records()
            self._material_buffer = device.upload_array(materials.records)
        geometry.update_normals(self._material_buffer)  # they depend on the crease angles
        self.compiled = self._create_device_geometry()
        return True

    def _create_device_geometry(self) -> DeviceGeometry:
        geometry, materials, lights = self._geometry, self._materials, self._lights
        pools, fades = geometry.pools, materials.shadow_catcher_fades
        features = geometry.features | materials.features | lights.features
        buffers = SceneBuffers(
            pools.nodes.buffer,
            pools.primitives.buffer,
            pools.vertices.buffer,
            pools.faces.buffer,
            self._material_buffer,
            pools.scene_data.buffer,
            materials.texel_buffer,
            lights.buffer,
            materials.albedo_buffer,
        )
        subject_radius = geometry.compute_radius(excluded=fades) if fades else 1.0
        return DeviceGeometry(
            pools.tuning,
            Features(**dict.fromkeys(features, True)),
            buffers,
            geometry.frame.center,
            geometry.frame.scale,
            geometry.object_id_table,
            lights.probes,
            subject_radius,
            max(fades.values(), default=0.0),
        )


class DeviceScene:
    """The device buffers of a scene. They are valid only in the Taichi runtime that made them."""

    def __init__(self) -> None:
        self.runtime_token = device.get_runtime_token()
        self._shape_compiler: ShapeCompiler | None = None
        self._environment_updater = EnvironmentUpdater()

    @property
    def geometry(self) -> DeviceGeometry:
        assert self._shape_compiler is not None and self._shape_compiler.compiled is not None
        return self._shape_compiler.compiled

    @property
    def environment_map(self) -> DeviceEnvironment | None:
        """The environment map, if the scene has one."""
        return self._environment_updater.environment_map

    @property
    def byte_count(self) -> int:
        environment_map = self._environment_updater.environment_map
        map_bytes = 4 * environment_map.buffer.shape[0] if environment_map else 0
        return self.geometry.buffers.byte_count + map_bytes

    def update(self, scene: Scene) -> bool:
        """Apply the edits to `scene`, and return whether `geometry` changed."""
        # The compiler is detached meanwhile, so that an exception discards its partial state.
        compiler, self._shape_compiler = self._shape_compiler, None
        if compiler is None or compiler.up != scene.up:
            compiler = ShapeCompiler(scene.up)
        geometry_changed = compiler.update(scene.shapes)
        self._shape_compiler = compiler
        self._environment_updater.tag_update(scene.environment)
        if self._environment_updater.is_dirty:
            self._environment_updater.update()
        return geometry_changed
