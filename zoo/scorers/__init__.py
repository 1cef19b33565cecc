"""Scorers: how important each token of a motion is."""
