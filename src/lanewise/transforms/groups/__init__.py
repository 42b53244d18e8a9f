"""Passes over barriers and collectives."""
