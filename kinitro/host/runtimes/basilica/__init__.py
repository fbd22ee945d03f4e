"""Workers as Basilica deployments."""
