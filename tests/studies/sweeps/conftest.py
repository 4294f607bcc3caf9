import pytest

from tests.ibm.fixtures import ibm  # noqa: F401


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
