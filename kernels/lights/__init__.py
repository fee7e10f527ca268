"""Lights: next-event estimation, and MIS-weighted emission for BSDF-sampled rays.

`sampler` is the integrator's interface. It selects among analytic lights (`analytic`), the
environment map (`environment`) and emissive primitives (`emitters`). An emitter is selected by
power or through `light_tree`, and `shape_sampling` then samples a point on it.
"""
