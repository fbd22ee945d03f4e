"""Which families there are, and the files that a worker of each is made from."""
