"""Workers on other machines, reached through SSH."""
