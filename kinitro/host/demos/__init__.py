"""Experts' episodes, recorded for training."""
