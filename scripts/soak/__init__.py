"""Plays a long run while its parts are killed at random, then proves that nothing was lost.

It needs root, to signal containers' processes and to mount the small disk that it fills.
`make soak` gives it a mount namespace of its own.
"""
