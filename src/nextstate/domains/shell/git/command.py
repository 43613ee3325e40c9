from nextstate.domains.shell.attempt import Call, NotFollowed, Result
from nextstate.domains.shell.disk import Disk


def git(disk: Disk, call: Call) -> Result:
    raise NotFollowed
