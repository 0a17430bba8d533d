"""Learning models, and the engine that plays them over trials."""
