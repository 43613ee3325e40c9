"""Tools written in Python: the interface that they see, and the sandbox that runs a world's program."""
