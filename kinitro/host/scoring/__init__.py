"""Plays a plan's episodes to verdicts, and proves stored ones."""
