"""Exports a scene to Mitsuba 3, configured for its best speed and lowest variance."""

from collections.abc import Iterator, Sequence
from math import dist, pi
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from taichi_pt.benchmarks.peers.common import get_submeshes, triangulate_plane
from taichi_pt.benchmarks.peers.mitsuba_materials import (
    MaterialConverter,
    Plugin,
    create_rgb_plugin,
)
from taichi_pt.image.color import LUMINANCE
from taichi_pt.scene.camera import Camera, get_upright_axes
from taichi_pt.scene.environment import Environment
from taichi_pt.scene.lights import Light, PointLight, SpotLight, SunLight
from taichi_pt.scene.materials import Emissive, Material, get_max_value
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.geometry import Geometry, compute_area_vectors
from taichi_pt.scene.shapes.instances import Instances
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.plane import Plane
from taichi_pt.scene.shapes.shape import Shape
from taichi_pt.scene.shapes.spheres import Spheres
from taichi_pt.scene.texture import Texture
from taichi_pt.util.validation import Array, Triple

_AOVS = "depth:depth,normal:sh_normal,albedo:albedo,shape:shape_index"
_WHITE = (1.0, 1.0, 1.0)
_SPHERE_AXES = np.array([[0, -1, 0], [0, 0, 1], [-1, 0, 0]])  # aligns its poles and seam with ours
# Mitsuba's JIT retraces every instance for each image, so one merged mesh is much faster.
_MAX_MERGED_TRIANGLES = 10**7


class MitsubaSettings(NamedTuple):
    """Parameters that change Mitsuba's variance and speed, but not its converged image."""

    sampler: str = "multijitter"
    roulette_depth: int = 3
    emitter_tree: bool = True  # if False, emitters are selected in proportion to their power


DEFAULT_SETTINGS = MitsubaSettings()


class MitsubaRenderer:
    """Accepts scenes that have a camera, only one-sided emitters, and no vertex colors.

    `differences` lists the features that it only approximates. If that is empty, both renderers
    converge to the same image.
    """

    def __init__(
        self,
        scene: Scene,
        size: tuple[int, int],
        max_bounces: int,
        variant: str = "scalar_rgb",
        filter: str = "box",
        settings: MitsubaSettings = DEFAULT_SETTINGS,
    ) -> None:
        import mitsuba as mi

        mi.set_variant(variant)
        mi.set_log_level(mi.LogLevel.Error)
        assert scene.camera is not None
        self.differences: set[str] = set()
        self._source_scene, self._up_rotation, self._settings = scene, np.eye(4), settings
        self._up_rotation[:3, :3] = get_upright_axes(scene.up).T
        self._mi, self._materials = mi, MaterialConverter(mi, self.differences)
        # Lights at infinity are weighted by the power that they deliver to a disk of this radius.
        self._target_distance = dist(scene.camera.position, scene.camera.target)
        plugins = [plugin for shape in scene.shapes for plugin in self._convert_shape(shape)]
        plugins += [self._convert_light(obj) for obj in scene.objects if isinstance(obj, Light)]
        if scene.environment is not None:
            plugins.append(self._convert_environment(scene.environment))
        path_integrator = {
            "type": "path",
            "max_depth": max_bounces + 1,
            "rr_depth": settings.roulette_depth,
        }
        start_time = perf_counter()
        named_plugins = {f"item{index:06}": plugin for index, plugin in enumerate(plugins)}
        root = {
            "type": "scene",
            "integrator": path_integrator,
            "emitter_tree": settings.emitter_tree,
        }
        self._scene = mi.load_dict(root | named_plugins)
        self.load_seconds = perf_counter() - start_time

        self._size, self._path_integrator = size, path_integrator
        self._film: Plugin = {"type": "hdrfilm", "width": size[0], "height": size[1]}
        self._film["rfilter"] = {"type": filter}
        self._default_sensor = self._load_sensor(scene.camera)

    def render(self, samples: int, seed: int) -> Array:
        """Stratified samplers round `samples` up: to a square, or `ldsampler` to a power of 4."""
        image = self._mi.render(self._scene, sensor=self._default_sensor, spp=samples, seed=seed)
        return np.array(image)

    def render_views(self, cameras: Sequence[Camera], samples: int) -> Iterator[Array]:
        """Yield RGB, depth, normal, albedo and shape index for each camera, averaged over each
        pixel.

        All `cameras` must have the same lens. Only the sensor's pose changes, so nothing
        recompiles.
        """
        mi = self._mi
        sensor = self._load_sensor(cameras[0])
        integrator = mi.load_dict({"type": "aov", "aovs": _AOVS, "image": self._path_integrator})
        parameters = mi.traverse(sensor)
        for camera in cameras:
            parameters["to_world"] = self._convert_camera(camera, self._size)["to_world"]
            parameters.update()
            yield np.array(mi.render(self._scene, None, sensor, integrator, spp=samples))

    def _load_sensor(self, camera: Camera) -> Any:
        children = {"film": self._film, "sampler": {"type": self._settings.sampler}}
        return self._mi.load_dict(self._convert_camera(camera, self._size) | children)

    def _get_sampling_weight(self, power: float) -> Plugin:
        """`power` is divided by pi. The emitter tree weights by power itself, and needs none."""
        return {} if self._settings.emitter_tree else {"sampling_weight": float(power)}

    def _convert_camera(self, camera: Camera, size: tuple[int, int]) -> Plugin:
        if camera.calibration is not None:
            self.differences.add("a camera's calibration")
        up = camera.compute_basis(self._source_scene.up)[1].tolist()
        pose = self._mi.ScalarTransform4f().look_at(camera.position, camera.target, up)
        if camera.height is not None:
            half_width = camera.height / 2 * size[0] / size[1]
            return {"type": "orthographic", "to_world": pose.scale([half_width, half_width, 1])}
        sensor = {"type": "perspective", "fov": camera.fov, "fov_axis": "y", "to_world": pose}
        lens = {
            "aperture_radius": camera.aperture / 2,
            "focus_distance": camera.focus or self._target_distance,
        }
        return sensor | {"type": "thinlens"} | lens if camera.aperture else sensor

    def _convert_light(self, light: Light) -> Plugin:
        if isinstance(light, SunLight):
            if light.angle:
                self.differences.add("a sun with a nonzero angle")
            color = np.multiply(light.color, light.irradiance)
            weight = float(color @ LUMINANCE) * self._target_distance**2
            sun = {
                "type": "directional",
                "direction": light.direction,
                "irradiance": create_rgb_plugin(color),
            }
            return sun | self._get_sampling_weight(weight)
        assert isinstance(light, PointLight | SpotLight)
        color = np.multiply(light.color, light.intensity)
        plugin = {"intensity": create_rgb_plugin(color)} | self._get_sampling_weight(
            4 * float(color @ LUMINANCE)
        )
        if isinstance(light, PointLight):
            return plugin | {"type": "point", "position": light.position}
        if light.inner_angle != light.angle:
            self.differences.add("a spot light's falloff")
        target = np.add(light.position, light.direction).tolist()
        up = Camera(light.position, target).compute_basis()[1].tolist()
        return plugin | {
            "type": "spot",
            "to_world": self._mi.ScalarTransform4f().look_at(light.position, target, up),
            "cutoff_angle": light.angle,
            "beam_width": 0.9999
            * np.degrees(np.arccos(1 + light.falloff_range[1] - light.falloff_range[0])),
        }

    def _convert_environment(self, environment: Environment) -> Plugin:
        source = np.multiply(environment.source, environment.strength)
        weight = self._get_sampling_weight(
            pi * np.mean(source @ LUMINANCE) * self._target_distance**2
        )
        if source.ndim == 1:
            return {"type": "constant", "radiance": create_rgb_plugin(source)} | weight
        # Mitsuba's first and last rows lie on the poles. Inserting a row between each pair of ours
        # makes its bilinear filter reproduce the same function.
        rows = np.repeat(source, 2, axis=0)
        rows = (np.concatenate([rows[:1], rows]) + np.concatenate([rows, rows[-1:]])) / 2
        up_rotation = self._mi.ScalarTransform4f(self._up_rotation.tolist())
        return weight | {
            "type": "envmap",
            "bitmap": self._mi.Bitmap(rows.astype(np.float32)),
            "to_world": up_rotation.rotate([0, 1, 0], 180 + environment.rotation),
            "mis_compensation": True,
        }

    def _convert_shape(self, shape: Shape) -> Iterator[Any]:
        transform = self._mi.ScalarTransform4f
        if isinstance(shape, Spheres):
            tints = np.ones(shape.centers.shape) if shape.colors is None else shape.colors
            radii = np.broadcast_to(shape.radii, len(tints))
            for center, radius, tint in zip(shape.centers, radii, tints, strict=True):
                matrix = np.vstack([np.column_stack([_SPHERE_AXES * radius, center]), (0, 0, 0, 1)])
                plugins = self._convert_material(
                    shape.effective_material, 4 * pi * radius**2, tuple(tint)
                )
                yield {"type": "sphere", "to_world": transform(matrix.tolist())} | plugins
        elif isinstance(shape, Plane):
            yield self._convert_mesh(
                triangulate_plane(shape, self._source_scene), shape.effective_material
            )
        elif isinstance(shape, Mesh):
            if shape.cull:
                self.differences.add("culling")
            yield from (self._convert_mesh(*submesh) for submesh in get_submeshes(shape))
        elif not isinstance(shape, Instances):
            raise TypeError(f"The Mitsuba peer cannot convert a {type(shape).__name__}")
        elif shape.emits or shape.colors is not None:
            # Mitsuba's instances support neither emission nor per-instance colors.
            submeshes = get_submeshes(shape.mesh, shape.colors is not None)
            tints = np.ones((len(shape.transforms), 3)) if shape.colors is None else shape.colors
            for matrix, tint in zip(shape.transforms, tints, strict=True):
                for geometry, material in submeshes:
                    red, green, blue = tint
                    yield self._convert_mesh(
                        geometry.apply_transform(matrix), material, (red, green, blue)
                    )
        elif len(shape.transforms) * len(shape.mesh.faces) < _MAX_MERGED_TRIANGLES:
            for geometry, material in get_submeshes(shape.mesh):
                yield self._convert_mesh(
                    _merge_geometries(
                        [geometry.apply_transform(matrix) for matrix in shape.transforms]
                    ),
                    material,
                )
        else:
            meshes = {
                f"part{index}": self._convert_mesh(*submesh)
                for index, submesh in enumerate(get_submeshes(shape.mesh))
            }
            group = self._mi.load_dict({"type": "shapegroup"} | meshes)
            yield group
            for matrix in shape.transforms:
                yield {"type": "instance", "group": group, "to_world": transform(matrix.tolist())}

    def _convert_material(self, material: Material, area: float, tint: Triple) -> Plugin:
        plugins = {"bsdf": self._materials.convert_bsdf(material, tint)}
        if material.emits:
            if not isinstance(material, Emissive) or material.two_sided:
                raise ValueError("Mitsuba has no two-sided emitters")
            color, scale = material.color, np.multiply(tint, get_max_value(material.strength))
            mean = np.multiply(
                color.estimate_mean() if isinstance(color, Texture) else color, scale
            )
            emitter = {"type": "area", "radiance": self._materials.convert_parameter(color, scale)}
            emitter |= self._get_sampling_weight(area * mean @ LUMINANCE)
            plugins["emitter"] = self._mi.load_dict(emitter)
        return plugins

    def _convert_mesh(self, geometry: Geometry, material: Material, tint: Triple = _WHITE) -> Any:
        mi, vertices, faces, normals = self._mi, geometry.vertices, geometry.faces, geometry.normals
        properties = mi.Properties()
        area = np.linalg.norm(compute_area_vectors(vertices, faces), axis=1)
        for name, plugin in self._convert_material(material, area.sum(), tint).items():
            properties[name] = plugin
        properties["face_normals"] = normals is None
        attributes = {"positions": vertices}
        if normals is not None:
            attributes["normals"] = geometry.compute_vertex_normals()
        if geometry.uvs:
            attributes["texcoords"] = geometry.uvs[0] * (1, -1) + (0, 1)
        mesh = mi.Mesh(properties)
        mesh.from_fields(
            mi.TensorXu(np.array(faces, np.uint32)),
            **{name: mi.TensorXf(np.array(rows, np.float32)) for name, rows in attributes.items()},
        )
        return mesh


def _merge_geometries(copies: list[Geometry]) -> Geometry:
    first = copies[0]
    return Geometry(
        np.concatenate([copy.vertices for copy in copies]),
        np.concatenate(
            [copy.faces + index * len(first.vertices) for index, copy in enumerate(copies)]
        ),
        None
        if first.normals is None
        else np.concatenate([copy.compute_vertex_normals() for copy in copies]),
        uvs=tuple(np.tile(uv, (len(copies), 1)) for uv in first.uvs),
    )
