"""Keeps a process from reaching any host but loopback, and points IBM's client at a stand-in."""

import os
import sys
import time
from contextlib import contextmanager

HOST = "127.0.0.1"
TOKEN = "standin-api-key-4f1c9e"
SPEED = 200  # of the clock that qkexpr and the stand-in wait by

refusals = []  # the client swallows many errors, so tests check that this stays empty
_state = {"installed": False, "on": False}


def audit(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = args[1][0] if isinstance(args[1], tuple) else args[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = args[0]
    elif event == "socket.getnameinfo":
        host = args[0][0]
    else:
        return
    if _state["on"] and host != HOST:
        refusals.append((event, host))
        raise RuntimeError(f"the tests may reach {HOST} only, not {host!r}")


@contextmanager
def loopback_only():
    if not _state["installed"]:
        sys.addaudithook(audit)  # cannot be removed, hence the switch
    _state.update(installed=True, on=True)
    try:
        yield
    finally:
        _state["on"] = False


def environment(url):
    """This process's variables, with an account on the stand-in and no other, and no proxy."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy")
        and not name.startswith(("QISKIT_IBM_", "QISKIT_FUNCTIONS_"))
    }
    return kept | {
        "QISKIT_IBM_TOKEN": TOKEN,
        "QISKIT_IBM_URL": f"{url}/experimental",  # the client rewrites any URL without this word
        "IAM_URL": url,
        "GLOBAL_SEARCH_URL": f"{url}/search",
        "GLOBAL_CATALOG_URL": f"{url}/catalog",
        "IBM_CREDENTIALS_FILE": os.devnull,  # a settings file would outrank the two lines above
        "NETRC": os.devnull,
        "USAGE_DATA_OPT_OUT": "True",  # or the client inspects the whole stack at each request
    }


def fast_now():
    return SPEED * time.time()


def fast_sleep(seconds):
    time.sleep(seconds / SPEED)
