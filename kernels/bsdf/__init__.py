"""BSDFs, in a local frame whose +z axis is the shading normal on the side of `wo`.

`wo` points towards the camera and `wi` towards the light. Values include the cosine, pdfs are per
solid angle, and samplers take `disk`, a uniform point of the unit disk.

A single-lobe BSDF has `pdf_*` and `sample_*`, whose weight is value / pdf. A multi-lobe BSDF has
`setup_*`; `eval_*`, which returns both the value and the pdf; and `sample_*_direction`, which
leaves the weight and pdf of a non-delta sample to `eval_*`.
"""
