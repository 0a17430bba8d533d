"""Regions of interest and their summaries."""
