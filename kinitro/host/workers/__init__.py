"""The host's view of running workers: calls them, watches them and replaces them."""
