"""`python -m tests.studies.sweeps.guarded ROLE ...`: a process that can reach loopback only.

The roles are `scheduler`, `worker ADDRESS FORBIDDEN_FOLDER` and `qkexpr ARGUMENTS`.
"""

import asyncio
import signal
import sys

from tests.ibm import guard

_LOOPBACK = {"host": guard.HOST, "dashboard": False, "dashboard_address": f"{guard.HOST}:0"}


async def scheduler():
    from distributed import Scheduler

    async with Scheduler(port=0, **_LOOPBACK) as node:
        print(node.address, flush=True)
        await node.finished()


async def worker(address, forbidden):
    """It acts as if it were on another machine: it cannot open the study's files."""
    from distributed import Worker

    def no_shared_disk(event, args):
        if event in ("open", "sqlite3.connect") and str(args[0]).startswith(forbidden):
            raise PermissionError(f"a worker opened {args[0]}")

    sys.addaudithook(no_shared_disk)
    async with Worker(address, nthreads=2, memory_limit=0, **_LOOPBACK) as node:
        print(node.address, flush=True)
        await node.finished()


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    with guard.loopback_only():
        if role == "qkexpr":
            from qkexpr.cli import main

            signal.signal(signal.SIGINT, signal.default_int_handler)  # a parent may ignore it
            sys.exit(main(arguments))
        asyncio.run({"scheduler": scheduler, "worker": worker}[role](*arguments))
