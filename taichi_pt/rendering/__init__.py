"""The renderer: what to sample next, launching it, and reading the result."""
