"""Turns a staged context into a virtual environment or an image."""
