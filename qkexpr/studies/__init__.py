"""Advice, comparisons and study files."""
