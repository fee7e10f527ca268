"""Every record that host and device share, as word offsets into flat 32-bit buffers.

Positions are in render space: the scene moved to the origin and scaled to about unit size.
"""
