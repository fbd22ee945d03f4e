"""Videos and reports of stored runs, which need workers to draw their frames."""
