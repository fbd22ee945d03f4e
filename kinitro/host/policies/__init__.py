"""The host's view of policies: names them, serves local ones and examines them."""
