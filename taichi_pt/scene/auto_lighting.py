"""Choose a camera, studio lighting and an exposure for a loaded model.

Irradiance is estimated at a few hundred surface samples without shadows, so that loading is fast.
"""

from collections.abc import Collection, Iterator, Sequence
from math import log2, radians, tan
from typing import NamedTuple

import numpy as np

from taichi_pt.scene.camera import Camera, frame_points
from taichi_pt.scene.lights import Light
from taichi_pt.scene.shapes.geometry import compute_area_vectors
from taichi_pt.scene.shapes.shape import Shape, TriangleProxy
from taichi_pt.util.validation import Array

_SAMPLE_COUNT = 512
_OCCLUDER_COUNT = 128  # Only this many of the largest triangles occlude the camera's view.
_STUDIO_IRRADIANCE = 2.5  # At this irradiance a light grey albedo is displayed as light grey.
_LIT_THRESHOLD = 0.02  # A sample is lit above this fraction of the highlight irradiance.
_MIN_EMITTER_IRRADIANCE = 0.05  # Below this, emissive surfaces count as decoration.
_INDIRECT_GAIN = 2  # Emissive surfaces mostly light interiors, where bounces add to direct light.
_HIGH_LIT_FRACTION, _LOW_LIT_FRACTION = 0.6, 0.2
_EXPOSURE_TOLERANCE_STOPS = 1.5


class SurfaceSamples(NamedTuple):
    """Samples of the scene's surfaces, with one row for each sample."""

    points: Array
    area_vectors: Array  # the outward normal times the area that the sample represents
    radiance: Array
    reflects: Array
    triangles: Array  # the three vertices of the triangle that contains the sample

    def select_rows(self, rows: Array) -> "SurfaceSamples":
        return SurfaceSamples(*(array[rows] for array in self))

    def resample(
        self, weights: Array, count: int = _SAMPLE_COUNT
    ) -> tuple["SurfaceSamples", Array]:
        """Draw `count` rows in proportion to `weights`. Return them and 1 / (count * pmf)."""
        strata = (np.arange(count) + 0.5) / count * weights.sum()
        rows = np.searchsorted(np.cumsum(weights), strata)
        return self.select_rows(rows), weights.sum() / count / weights[rows]


class Lighting(NamedTuple):
    camera: Camera | None
    studio: bool
    exposure: float


def choose_lighting(
    shapes: Collection[Shape], lights: Sequence[Light], cameras: Sequence[Camera], up: str
) -> Lighting:
    """Enable the studio unless `lights` and emissive `shapes` light most of the surface.

    The exposure suits those lights. The camera is the first of `cameras` that sees the model.
    Failing that it is None, which frames the front, unless the lit surfaces are visible only from
    another side, as in a room with one open wall.
    """
    sample_sets = list(_sample_surfaces(shapes))
    if not sample_sets:
        return Lighting(None, False, 0)
    surface = SurfaceSamples(*map(np.concatenate, zip(*sample_sets, strict=True)))
    camera = next((view for view in cameras if _is_in_frustum(view, up, surface).any()), None)
    areas = np.linalg.norm(surface.area_vectors, axis=1) * surface.reflects
    if not (areas.any() and (lights or surface.radiance.any())):
        return Lighting(camera, True, 0)

    def measure_view(view: Camera) -> tuple[float, float]:
        return _measure_lighting(surface, lights, _sample_visible_surface(view, up, surface))

    lit_fraction, highlight = _measure_lighting(surface, lights, surface.resample(areas)[0])
    studio = lit_fraction < _HIGH_LIT_FRACTION
    if camera is not None:
        lit_fraction, highlight = measure_view(camera)
        studio = lit_fraction < (_HIGH_LIT_FRACTION if studio else _LOW_LIT_FRACTION)
    elif not studio:
        vertices = surface.triangles.reshape(-1, 3)
        views = [frame_points(vertices, up, 1, azimuth_offset=90 * side) for side in range(4)]
        if measure_view(views[0])[0] < _LOW_LIT_FRACTION:
            lit_fraction, side = max((measure_view(view)[0], k) for k, view in enumerate(views))
            studio = lit_fraction < _LOW_LIT_FRACTION
            camera = None if studio else views[side]
    # With the studio enabled, strong lights are exposed to contribute half of the brightness.
    irradiance = max(2 * highlight, _STUDIO_IRRADIANCE) if studio else highlight
    stops = log2(_STUDIO_IRRADIANCE / irradiance)
    needs_exposure = abs(stops) > _EXPOSURE_TOLERANCE_STOPS
    exposure = float(np.clip(round(stops, 1), -40, 40)) if needs_exposure else 0
    return Lighting(camera, studio, exposure)


def _sample_surfaces(shapes: Collection[Shape]) -> Iterator[SurfaceSamples]:
    # The seed and the order (meshes, instances, points) determine the exposure of a loaded scene.
    rng = np.random.default_rng(0)
    proxies = [proxy for shape in shapes for proxy in shape.get_triangle_proxies()]
    count = max(16 * _SAMPLE_COUNT // max(len(proxies), 1), 16)
    for proxy in sorted(proxies, key=lambda proxy: proxy.transforms is not None):
        yield _sample_triangles(proxy, count, rng)
    for shape in shapes:
        for points in shape.get_point_proxies():
            yield _sample_points(points, count, rng)


def _sample_triangles(
    proxy: TriangleProxy, max_count: int, rng: np.random.Generator
) -> SurfaceSamples:
    vertices, faces = proxy.geometry.vertices, proxy.geometry.faces
    transforms = np.eye(4)[None] if proxy.transforms is None else proxy.transforms
    # The faces of a small mesh may differ greatly in area, so each is sampled equally often.
    count = max_count if len(faces) > max_count else max_count // len(faces) * len(faces)
    triangles = vertices[faces[np.arange(count) * len(faces) // count]]
    matrices = transforms[rng.integers(len(transforms), size=count)]
    triangles = triangles @ matrices[:, :3, :3].transpose(0, 2, 1) + matrices[:, None, :3, 3]
    areas = compute_area_vectors(triangles.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))
    return SurfaceSamples(
        np.einsum("fc,fcx->fx", rng.dirichlet((1, 1, 1), count), triangles),
        areas * (len(faces) * len(transforms) / count),
        np.full(count, proxy.material.estimate_mean_radiance()),
        np.full(count, proxy.material.reflects),
        triangles,
    )


def _sample_points(points: Array, count: int, rng: np.random.Generator) -> SurfaceSamples:
    """Treat `points` as randomly oriented reflectors."""
    points = points[rng.integers(len(points), size=count)]
    areas = rng.normal(size=(count, 3)) * (np.ptp(points, axis=0).max() ** 2 / count)
    radiance, reflects = np.zeros(count), np.ones(count, bool)
    return SurfaceSamples(points, areas, radiance, reflects, np.zeros((count, 3, 3)))


def _is_in_frustum(camera: Camera, up: str, surface: SurfaceSamples) -> Array:
    """Return a mask of the samples that project into a 4:3 image."""
    x, y, depth = camera.compute_basis(up) @ (surface.points - camera.position).T
    if camera.height is None:
        half_height = depth * tan(radians(camera.fov / 2))
    else:
        half_height = camera.height / 2
    return np.asarray((depth > 0) & (np.abs(y) < half_height) & (np.abs(x) < 4 / 3 * half_height))


def _sample_visible_surface(camera: Camera, up: str, surface: SurfaceSamples) -> SurfaceSamples:
    """Resample `surface` uniformly over the image, with normals flipped towards `camera`."""
    to_camera, areas = camera.position - surface.points, surface.area_vectors
    solid_angles = (areas * to_camera).sum(axis=1) / ((to_camera**2).sum(axis=1) ** 1.5 + 1e-300)
    is_candidate = _is_in_frustum(camera, up, surface) & surface.reflects
    front_facing = surface._replace(area_vectors=np.where(solid_angles[:, None] < 0, -areas, areas))
    samples, _ = front_facing.resample(np.abs(solid_angles) * is_candidate + 1e-300)

    triangles = np.unique(surface.triangles, axis=0) - camera.position
    edge_normals = np.cross(triangles, np.roll(triangles, 1, axis=1))
    by_area = np.argsort(-np.linalg.norm(edge_normals.sum(axis=1), axis=1))
    # Express the vector to each sample in the basis of the vectors to an occluder's vertices. The
    # sample is occluded if no coefficient is negative and their sum exceeds 1.
    inverse_bases = np.linalg.pinv(triangles[by_area[:_OCCLUDER_COUNT]]).transpose(0, 2, 1)
    coefficients = inverse_bases @ (samples.points - camera.position).T
    occluded = ((coefficients >= 0).all(axis=1) & (coefficients.sum(axis=1) > 1.001)).any(axis=0)
    return samples.select_rows(~occluded)


def _measure_lighting(
    surface: SurfaceSamples, lights: Sequence[Light], receivers: SurfaceSamples
) -> tuple[float, float]:
    """Return the lit fraction of `receivers`, and their highlight (85th percentile) irradiance."""
    points, areas = receivers.points, receivers.area_vectors
    if not len(points):
        return 0, 0
    normals = areas / (np.linalg.norm(areas, axis=1, keepdims=True) + 1e-300)
    emitted = _estimate_emitter_irradiance(surface, points, normals)
    direct = sum((light.compute_irradiance(points, normals) for light in lights), 0 * emitted)
    total = direct + _INDIRECT_GAIN * emitted * (emitted > _MIN_EMITTER_IRRADIANCE)
    highlight = float(np.quantile(total, 0.85))
    return float((total > _LIT_THRESHOLD * highlight).mean()), highlight


def _estimate_emitter_irradiance(surface: SurfaceSamples, points: Array, normals: Array) -> Array:
    power = np.linalg.norm(surface.area_vectors, axis=1) * surface.radiance
    if not power.any():
        return np.zeros(len(points))
    emitters, weights = surface.resample(power, _SAMPLE_COUNT // 4)
    areas, offsets = emitters.area_vectors * weights[:, None], emitters.points - points[:, None]
    squared_distances = (offsets**2).sum(axis=2) + np.linalg.norm(areas, axis=1)
    receiver_terms = np.maximum(np.einsum("plx,px->pl", offsets, normals), 0)
    emitter_terms = np.abs((offsets * areas).sum(axis=2))
    return np.asarray(receiver_terms * emitter_terms / squared_distances**2 @ emitters.radiance)
