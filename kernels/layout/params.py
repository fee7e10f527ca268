"""The kernel parameters of one view."""


class KernelParams:
    """Floats: the camera, the environment, the render options and the `LightRecord` array.

    They share one buffer because kernel arguments are slow to pass. Each view of a batch has its
    own record; these differ only in the camera and in the studio lights, which follow the camera.
    """

    CAMERA_ORIGIN = 0
    CAMERA_CORNER = 3  # the direction to the image's top left corner, at unit depth
    CAMERA_RIGHT = 6  # the change in that direction per pixel in x
    CAMERA_DOWN = 9  # and in y
    CAMERA_AXIS = 12  # the forward axis, scaled by the world length of a render-space unit
    ORIGIN_RIGHT = 15  # the change in an orthographic ray's origin per pixel in x
    ORIGIN_DOWN = 18  # and in y
    LENS_RIGHT = 21  # the axes of the lens, scaled by its radius
    LENS_DOWN = 24
    INVERSE_FOCUS = 27  # 1 / focus distance
    FILTER_SIGMA = 28  # of the Gaussian pixel filter, in pixels; 0 selects the box filter
    ENVIRONMENT_COLOR = 29  # a constant radiance, or the factor on the environment map
    STUDIO_DOME = 32  # the radiance of the studio's upper hemisphere
    BACKGROUND_COLOR = 35  # replaces `ENVIRONMENT_COLOR` for camera rays
    ENVIRONMENT_RIGHT = 38
    ENVIRONMENT_UP = 41
    ENVIRONMENT_FORWARD = 44  # towards the centre of the map, or of the studio's backdrop
    ENVIRONMENT_SIZE = 47  # width and height of the map, then of its sampling distribution
    ENVIRONMENT_PMF = 51  # the probability that a light sample selects the environment map
    EMITTERS_PMF = 52  # and the emitter list
    MAX_BOUNCES = 53
    ROULETTE = 54  # whether Russian roulette is enabled
    CANDIDATE_COUNT = 55  # RIS candidates per light sample; 0 disables light sampling
    DISTANT_LIGHT_COUNT = 56
    LIGHT_COUNT = 57
    GUIDING_CELL_SIZE = 58  # of the path-guiding grid, at the camera
    GUIDING_CELL_GROWTH = 59  # its increase per unit of distance from the camera
    DIAGNOSTIC = 60
    SUBJECT_RADIUS = 61  # half the extent of the shapes that are not shadow catchers
    LIGHT_TREE = 62  # whether emitters are selected through the light tree
    AREA_SAMPLING_ONLY = 63  # disables solid-angle sampling of triangles
    MIS_COMPENSATION_LEVEL = 64  # the map's luminance up to this is left to BSDF sampling
    LIGHTS = 65


class Diagnostic:
    """Values of `KernelParams.DIAGNOSTIC`."""

    NO_SHADOWS = 1
    IRRADIANCE = 2
    BRDF = 3
