from tests.ibm.fixtures import ibm  # noqa: F401
