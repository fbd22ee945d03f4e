"""What the author of a family runs on its folder."""
