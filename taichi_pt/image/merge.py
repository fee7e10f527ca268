"""Merge several renders of one image into one frame."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import inf, isfinite, sqrt
from typing import Any

import numpy as np

from taichi_pt.image.color import LUMINANCE
from taichi_pt.image.frame_data import FrameData
from taichi_pt.image.statistics import Fingerprint, Noise, Rays, Samples
from taichi_pt.kernels.layout.passes import SAMPLED_PASSES, Estimator
from taichi_pt.util.validation import Array, make_read_only

# Backends round differently, which can change the surface that a pixel on an edge sees.
_DEPTH_TOLERANCE = 1e-4
_MAX_DIFFERING_FRACTION = 0.01


def merge_frames[F: FrameData](frames: Sequence[F]) -> F:
    _check_sizes_and_seeds(frames)
    _check_same_image(frames)
    if len(frames) == 1:
        return frames[0]
    direct, indirect = (np.array([frame.samples[k] for frame in frames]) for k in range(2))
    camera = np.maximum(direct, indirect)
    by_estimator = {
        Estimator.DIRECT: direct,
        Estimator.INDIRECT: indirect,
        Estimator.CAMERA: camera,
    }
    weights = {
        each.name: by_estimator[each.estimator]
        for each in SAMPLED_PASSES
        if each.estimator is not None
    }
    masks = [frame.shadowed for frame in frames if frame.shadowed is not None]
    shadowed = make_read_only(np.any(masks, axis=0)) if masks else None
    if shadowed is not None:  # only direct samples find the shadows on a catcher
        weights["alpha"] = np.where(shadowed & direct.any(axis=0), direct, camera)
    passes: dict[str, Any] = {
        name: make_read_only(_compute_mean([getattr(frame, name) for frame in frames], counts))
        for name, counts in weights.items()
    }
    merged = replace(
        frames[0],
        **passes,
        samples=Samples(
            *(make_read_only(c.sum(axis=0, dtype=np.int32)) for c in (direct, indirect))
        ),
        rays=Rays(*map(sum, zip(*(frame.rays for frame in frames), strict=True))),
        discarded=sum(frame.discarded for frame in frames),
        stopped_by=next((f.stopped_by for f in frames if f.stopped_by != "noise"), "noise"),
        shadowed=shadowed,
        seeds=tuple(seed for frame in frames for seed in frame.seeds),
    )
    return replace(merged, noise=_estimate_noise(frames, merged, direct, indirect))


def _check_sizes_and_seeds(frames: Sequence[FrameData]) -> None:
    if not frames:
        raise ValueError("frames is empty")
    sizes = dict.fromkeys(f"{f.alpha.shape[1]}x{f.alpha.shape[0]}" for f in frames)
    if len(sizes) > 1:
        raise ValueError(f"frames must have one size, got {' and '.join(sizes)}")
    for seed, count in Counter(seed for frame in frames for seed in frame.seeds).items():
        if count > 1:
            raise ValueError(
                f"frames must come from different seeds, and {count} have the samples of seed "
                f"{seed}: give each Renderer its own seed="
            )


def _check_same_image(frames: Sequence[FrameData]) -> None:
    fingerprints = [frame.fingerprint for frame in frames if frame.fingerprint is not None]
    for name in Fingerprint._fields:
        if len({getattr(each, name) for each in fingerprints} - {None}) > 1:
            raise ValueError(f"frames must be renders of one image, but differ in their {name}")
    if len(fingerprints) == len(frames) and all(each.positions for each in fingerprints):
        return
    # Positions on the device have no digest, so depth stands in for them.
    depths = [frame.depth for frame in frames if not np.isnan(frame.depth).all()]
    for depth in depths[1:]:
        differing_count = np.count_nonzero(
            ~np.isclose(depth, depths[0], rtol=_DEPTH_TOLERANCE, atol=0)
        )
        if differing_count > _MAX_DIFFERING_FRACTION * np.count_nonzero(np.isfinite(depth)) + 1:
            raise ValueError(
                "frames must be renders of one image, but their depth differs in "
                f"{differing_count} of {depth.size} pixels"
            )


def _compute_mean(images: Sequence[Array], counts: Array) -> Array:
    """Weighted by `counts`, in 64 bits, so that a value of exactly 1 in every image stays exact."""
    counts = counts[..., None] if images[0].ndim == 3 else counts
    total = sum(image * count.astype(float) for image, count in zip(images, counts, strict=True))
    return np.asarray(total / np.maximum(counts.sum(axis=0), 1), np.float32)


def _estimate_noise(
    frames: Sequence[FrameData], merged: FrameData, direct: Array, indirect: Array
) -> Noise:
    shows_geometry = np.isfinite(merged.depth) | merged.albedo.any(axis=2)
    luminance = merged.color[shows_geometry] @ LUMINANCE
    floor = float(np.median(luminance[luminance > 0])) / 2 if luminance.any() else 1.0
    value_count = 3 * max(int(shows_geometry.sum()), 1)
    pixel_weights = (
        shows_geometry[..., None] / ((merged.color / floor) ** 2 + 1) / value_count / floor**2
    )

    estimators = (
        ([f.emission + f.direct for f in frames], direct),
        ([f.indirect for f in frames], indirect),
    )
    terms = [
        _compute_error_terms(images, counts, [frame.noise[k] for frame in frames], pixel_weights)
        for k, (images, counts) in enumerate(estimators)
    ]
    variances = [float(each.sum()) for each in terms]
    total = sum(variances)
    for frame, direct_term, indirect_term in zip(frames, *terms, strict=True):
        noise = frame.noise
        if isfinite(total + noise.total) and noise.direct * noise.indirect > 0:
            # One path feeds both estimators, so their errors are correlated.
            covariance = noise.total**2 - noise.direct**2 - noise.indirect**2
            total += (
                covariance / (noise.direct * noise.indirect) * sqrt(direct_term * indirect_term)
            )
    return Noise(sqrt(variances[0]), sqrt(variances[1]), sqrt(max(total, 0)))


def _compute_error_terms(
    images: list[Array], counts: Array, noises: list[float], pixel_weights: Array
) -> Array:
    """What each frame adds to one estimator's squared error.

    A frame's own estimate gives the size of its error. The variance among the frames gives its
    distribution over the pixels, which matters where their weights vary. For a frame with too few
    samples to have an estimate, that variance gives both.
    """
    mean, frame_counts = _compute_mean(images, counts), (counts > 0).sum(axis=0)
    variance = sum(
        count * ((image - mean) ** 2 * pixel_weights).sum(axis=2)
        for image, count in zip(images, counts, strict=True)
    ) / np.maximum(frame_counts - 1, 1)
    distribution = variance if variance.any() else np.ones_like(variance)
    total_counts = np.maximum(counts.sum(axis=0), 1)
    terms = []
    for count, noise in zip(counts, noises, strict=True):
        if isfinite(noise):
            squared_weights = (count / total_counts) ** 2
            terms.append(
                noise**2 * np.average(squared_weights, weights=distribution / np.maximum(count, 1))
            )
        elif frame_counts.min() > 1:
            terms.append((variance * count / total_counts**2.0).sum())
        else:
            terms.append(inf if count.any() or not frame_counts.all() else 0)
    return np.array(terms)
