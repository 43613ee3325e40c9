"""The keys of `world.yaml` in the terminal and swe domains."""

from nextstate.core.faults import Fault
from nextstate.core.files import Settings
from nextstate.domains.shell.screen import ScreenFrame
from nextstate.domains.simple import SimpleSpec


class Frame(Settings):
    """How a tool words a success. `{path}` stands for the file."""

    before: str = ""
    after: str = ""
    numbering: str | None = None
    """What stands before each line of a file, such as `{:>6}\\t`, if lines are numbered."""


class ShellSpec(SimpleSpec):
    root: str = "/workspace"
    """The folder that an episode starts in, unless its first screen or its state says otherwise."""
    repository: str = ""
    """A digest of the files that the world was built with. Its recordings answer for no other files."""
    frames: dict[str, Frame] = {}
    screen: ScreenFrame = ScreenFrame()
    missing_commands: list[str] = []
    read_only: list[str] = []
    """Folders on a read-only file system."""
    harmless: list[str] = []
    """Programs that change no file, by their first words. With ` FILE`, not even those that they name."""
    exact: list[str] = []
    """The actions whose computed replies the recordings bear out. In scoring, only these are computed."""

    @property
    def standing_conditions(self) -> list[Fault]:
        missing = [Fault(kind="missing_command", command=self.missing_commands)] if self.missing_commands else []
        return [*missing, *(Fault(kind="read_only", path=folder) for folder in self.read_only)]
