"""Runs a script on a machine that is only partly known.

`script` makes one `attempt` in the `interpreter`, which reaches the files through `mount` and `disk`. `commands` sends
each command to a followed tool, or else treats it as one of the `programs`. `placement` tells whether a command's
output is piped or redirected. `run` makes another attempt for each doubt, and keeps what they agree on.
"""
