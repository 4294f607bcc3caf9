"""The states that a circuit makes at random parameters, and how close they come to Haar's."""
