"""Optimisers that are judged by the shots they spend."""
