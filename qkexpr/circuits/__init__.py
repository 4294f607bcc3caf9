"""Circuits and observables: the ansatz library, readers, and the lowered form that runs."""
