"""Writing a run folder. `docs/run-folders.md` describes the format."""

import io
import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from qiskit import qpy

from qkexpr.errors import InputError, QkexprError
from qkexpr.runs.files import write_atomically
from qkexpr.runs.request import Request, plain
from qkexpr.runs.stored import CIRCUITS, FORMAT, MANIFEST, RESULTS, read_manifest
from qkexpr.runs.tables import write_table

DEFAULT_PARENT = Path("qkexpr-runs")
_LOCK = ".lock"
_PACKAGES = ("qkexpr", "qiskit", "qiskit-aer", "qiskit-ibm-runtime", "numpy", "numba", "pandas")


class RunFolder:
    """A folder that this process alone may write to; see `claim`."""

    def __init__(self, path: Path, manifest: dict[str, Any]):
        self.path = path
        self.manifest = manifest

    def update(self, **entries: object) -> None:
        self.manifest |= plain(entries)
        write_atomically(self.path / MANIFEST, json.dumps(self.manifest, indent=1).encode())

    def finish(self, table: pd.DataFrame, others: Mapping[str, pd.DataFrame]) -> None:
        for name, kept in {**others, RESULTS: table}.items():
            write_table(self.path, name, kept)
        self.update(tables=[RESULTS, *others], complete=True, finished=_now())


@contextmanager
def claim(
    path: Path | None, request: Request, digest: str, seed: int | None, new: Mapping[str, Any]
) -> Iterator[RunFolder]:
    """Lock the folder of this request, which is made with the manifest entries `new` if need be.

    Without a `path`, that is an unfinished run under `DEFAULT_PARENT`, or else a fresh one.
    """
    path = path or _default_path(request.kind, digest, seed)
    _check_is_ours(path)
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / _LOCK, blocking=False).acquire()
    except Timeout:
        raise QkexprError(f"another process is working on the run folder {path}") from None
    with lock:
        if not (path / MANIFEST).exists():
            yield _create(path, request, {"digest": digest, **new})
            return
        manifest = read_manifest(path)
        if not _is_same(manifest, digest, seed):
            raise InputError(
                f"{path} holds another run ({_difference(manifest, request, seed, new)});"
                " choose another folder"
            )
        yield RunFolder(path, manifest)


def _create(path: Path, request: Request, entries: Mapping[str, Any]) -> RunFolder:
    if request.circuits:
        content = io.BytesIO()
        qpy.dump(request.circuits, content)
        write_atomically(path / CIRCUITS, content.getvalue())
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    folder = RunFolder(path, {"format": FORMAT, "complete": False, "started": _now()})
    folder.update(**entries, versions=versions, request=request.to_json())
    return folder


def _check_is_ours(path: Path) -> None:
    """Refuse to write over a user's own `results.csv` or `circuit.qpy`."""
    if path.exists() and not path.is_dir():
        raise InputError(f"out must be a folder, but {path} is a file")
    if not path.exists() or (path / MANIFEST).exists() or (path / _LOCK).exists():
        return
    if any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise InputError(f"{path} is not empty and is not a run folder; choose a new folder")


def _default_path(kind: str, digest: str, seed: int | None) -> Path:
    stem = f"{kind.replace('_', '-')}-{digest[:8]}"
    for manifest_path in sorted(DEFAULT_PARENT.glob(f"{stem}*/{MANIFEST}")):
        manifest = read_manifest(manifest_path.parent)
        if not manifest["complete"] and _is_same(manifest, digest, seed):
            return manifest_path.parent
    paths = (DEFAULT_PARENT / f"{stem}-{number}" for number in count(1))
    return next(path for path in paths if not (path / MANIFEST).exists())


def _is_same(manifest: Mapping[str, Any], digest: str, seed: int | None) -> bool:
    return manifest["digest"] == digest and seed in (None, manifest["seed"])


def _difference(
    manifest: Mapping[str, Any], request: Request, seed: int | None, new: Mapping[str, Any]
) -> str:
    stored, asked = manifest["request"], request.to_json()
    if stored["kind"] != asked["kind"]:
        return f"a run of {stored['kind']}"
    before = stored["arguments"] | {"backend": manifest["backend"], "seed": manifest["seed"]}
    now = asked["arguments"] | {"backend": new["backend"]}
    now["seed"] = manifest["seed"] if seed is None else seed
    changed = [name for name in now if before.get(name) != now[name]]
    return f"it differs in: {', '.join(changed) or 'the circuit or the noise'}"


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
