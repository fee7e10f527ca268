"""The path tracer: stage functions over a `PathState`, and the kernels that drive them."""
