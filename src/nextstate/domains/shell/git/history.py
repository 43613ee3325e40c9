from dataclasses import dataclass


@dataclass(frozen=True)
class History:
    """What is known of a git repository, apart from its work tree."""
