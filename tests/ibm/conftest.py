from tests.ibm.fixtures import ibm, three_jobs  # noqa: F401
