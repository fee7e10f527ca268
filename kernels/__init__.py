"""Device code. It imports nothing from the host side, and sees a scene only as flat arrays."""
