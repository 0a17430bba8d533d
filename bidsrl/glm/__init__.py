"""The first level: smoothing, the noise model and contrasts."""
