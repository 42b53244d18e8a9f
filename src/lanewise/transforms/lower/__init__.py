"""Passes that bring a function down to what a target can spell."""
