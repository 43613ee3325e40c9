"""What a coding agent's harness adds to a shell and its files.

`calls` says what a call asks for. A command goes to `shell_tool`, and its output into a `wrapper`. Any other call goes
to `file_tools`, which has it carried out by `operations`, `file_search`, `patches` or `window`, and takes the reply
from `wordings`. The `learn_` modules find all this out from recordings.
"""
