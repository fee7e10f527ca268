"""Digests that identify the image to which a render converges, for `Frame.merge` to compare."""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from taichi_pt.compiler.options import Options
from taichi_pt.image.statistics import Fingerprint
from taichi_pt.scene.camera import Camera
from taichi_pt.scene.editable import Editable
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.serialization import compute_attribute_digest, compute_camera_digest
from taichi_pt.scene.shapes.shape import Shape


class _ObjectDigests(NamedTuple):
    version: object
    attributes: str
    positions: str | None


class FingerprintCache:
    """Hashes only the objects that were edited since the previous call."""

    def __init__(self) -> None:
        self._digests: dict[Editable, _ObjectDigests] = {}

    def compute_fingerprint(self, scene: Scene, camera: Camera, options: Options) -> Fingerprint:
        objects = filter(None, (*scene.objects, scene.environment))
        self._digests = {obj: self._get_digests(obj) for obj in objects}
        attributes = [digests.attributes for digests in self._digests.values()]
        positions = [digests.positions for digests in self._digests.values()]
        studio = scene.has_studio and scene.studio_strength
        return Fingerprint(
            scene=_combine_digests([repr((scene.up, scene.transparent, studio)), *attributes]),
            positions=None if None in positions else _combine_digests(filter(None, positions)),
            camera=compute_camera_digest(camera),
            max_bounces=options.max_bounces,
            filter=options.filter,
            diagnostic=str(options.diagnostic),
        )

    def _get_digests(self, obj: Editable) -> _ObjectDigests:
        cached = self._digests.get(obj)
        if cached is not None and cached.version == obj.version:
            return cached
        attributes = compute_attribute_digest(obj)
        positions = obj.hash_positions() if isinstance(obj, Shape) else ""
        return _ObjectDigests(obj.version, attributes, positions and attributes + positions)


def _combine_digests(digests: Iterable[str]) -> str:
    """Independent of their order."""
    return sha256(" ".join(sorted(digests)).encode()).hexdigest()
