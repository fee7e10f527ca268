"""The sheen lobe of glTF, for cloth.

The distribution is from Conty Estevez and Kulla 2017, "Production Friendly Microfacet Sheen BRDF",
and the visibility term from Neubelt and Pettineo 2013, "Crafting a Next-Gen Material Pipeline".
"""

from math import pi

import taichi as ti

from taichi_pt.kernels.math import fast_max, normalize, vec3

MIN_ROUGHNESS = 0.15  # cosine-weighted sampling rarely hits a narrower lobe


@ti.func
def eval_sheen(roughness: float, wo: vec3, wi: vec3) -> float:
    h, inverse_alpha = normalize(wo + wi), 1 / (roughness * roughness)
    distribution = (
        (2 + inverse_alpha)
        * fast_max(h[0] * h[0] + h[1] * h[1], 1e-12) ** (0.5 * inverse_alpha)
        / (2 * pi)
    )
    return distribution * wi[2] / (4 * (wi[2] + wo[2] - wi[2] * wo[2]))
