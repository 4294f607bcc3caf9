"""One self-contained HTML page for a run, from its manifest and tables."""
