import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(folder: Path, names: list[str]) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], names, virtual_packages=system)
    await rattler.install(records, folder.absolute(), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    os._exit(0)  # rattler's threads may crash an interpreter that shuts down
