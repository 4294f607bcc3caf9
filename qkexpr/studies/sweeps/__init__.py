"""Study files: one experiment swept over many settings, on local cores or a Dask cluster."""
