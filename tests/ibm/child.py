"""`python -m tests.ibm.child ARGUMENTS`: the qkexpr command, guarded and on the fast clock."""

import sys

from tests.ibm import guard


def main(arguments):
    with guard.loopback_only():
        from qkexpr import cli
        from qkexpr.runners.ibm import clock

        clock.now, clock.sleep = guard.fast_now, guard.fast_sleep
        status = cli.main(arguments)
    assert not guard.refusals, guard.refusals
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
