"""Compile a scene to device buffers. Call everything here inside `device.kernel_scope()`."""
