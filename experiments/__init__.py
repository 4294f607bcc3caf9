"""One short script per published result. Run each as `python -m experiments.NAME`."""
