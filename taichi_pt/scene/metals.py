"""Complex indices of refraction (eta + ik) of conductors, and their reflectances."""

from math import sqrt

import numpy as np

from taichi_pt.util.validation import Triple, validate_choice, validate_triple

METALS: dict[str, tuple[Triple, Triple]] = {
    "aluminium": ((1.6575, 0.8804, 0.5212), (9.2239, 6.2695, 4.8370)),
    "chromium": ((4.3697, 2.9167, 1.6547), (5.2064, 4.2314, 3.7549)),
    "copper": ((0.2004, 0.9240, 1.1022), (3.9129, 2.4528, 2.1422)),
    "gold": ((0.1431, 0.3750, 1.4425), (3.9832, 2.3857, 1.6032)),
    "iridium": ((3.0864, 2.0822, 1.6179), (5.5922, 4.0672, 3.2673)),
    "mercury": ((2.3989, 1.4400, 0.9096), (6.3276, 4.3719, 3.4218)),
    "nickel": ((2.3673, 1.6634, 1.4671), (4.4988, 3.0502, 2.3454)),
    "rhodium": ((2.5858, 1.8602, 1.5544), (6.7823, 4.7030, 3.9761)),
    "silver": ((0.1553, 0.1167, 0.1384), (4.8283, 3.1222, 2.1470)),
    "tungsten": ((4.3707, 3.3003, 2.9983), (3.5007, 2.6049, 2.2732)),
}
"""(eta, k) for red, green and blue, as tabulated in Benedikt Bitterli's Tungsten renderer."""
_ALIASES = {"aluminum": "aluminium", "chrome": "chromium"}


def get_conductor_index(name: str) -> tuple[Triple, Triple]:
    key = str(name).lower()
    return METALS[validate_choice("name", _ALIASES.get(key, key), METALS)]


def compute_f0(eta: Triple, k: Triple) -> Triple:
    """Return the Fresnel reflectance at normal incidence."""
    index = np.array(eta) + 1j * np.array(k)
    return validate_triple("color", np.abs((index - 1) / (index + 1)) ** 2)


def compute_extinction(color: Triple) -> Triple:
    """Return the k that gives `color` with eta = 1, where the reflectance is k^2 / (4 + k^2)."""
    return validate_triple("k", [2 * sqrt(r / max(1 - r, 1e-6)) for r in color])
