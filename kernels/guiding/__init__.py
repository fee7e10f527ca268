"""Primary-sample-space path guiding."""
