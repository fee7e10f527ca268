"""Accumulation buffers, and the kernels that read them."""
