"""Makes the folder of each world, with its program."""

import asyncio
import shutil

from benchmarks.planted_bugs.command import nextstate
from benchmarks.systems.cache import Cache
from benchmarks.systems.catalogue import SYSTEMS
from benchmarks.systems.measure import PROGRAMS


def make_world(name, folder, cache_folder):
    if name == "example":
        nextstate("demo", "-o", folder, "--model", "none")
        return
    cache = Cache(cache_folder, SYSTEMS[name])
    asyncio.run(cache.record())
    shutil.copytree(cache.world("export"), folder)
    shutil.copyfile(PROGRAMS / f"{name}.export.py", folder / "program.py")
