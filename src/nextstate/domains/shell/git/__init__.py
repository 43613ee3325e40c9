"""git, on the episode's files. It prints what git 2.39 prints with no configuration.

`command` sends a call to `status`, `diff`, `log`, `staging`, `branches` or `stash`. They reach the `history` and the
files through a `work_tree`, and compare snapshots in `changes`. `reading` is apart: it reads a real repository.
"""
