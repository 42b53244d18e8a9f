"""Gradients on the host: tracked values, the record of their launches, and the passes over it."""
