"""The sample dimensions of a path."""


class Dimension:
    """Added to a vertex's seed, to give each decision its own scrambled sequence."""

    FILTER = 0
    LIGHT = 1
    BSDF = 2
    UNSTRATIFIED = 3
    LOBE = 4
    LENS = 5
    OPACITY = 6  # and 7 for the shadow ray
    PER_VERTEX = 8
