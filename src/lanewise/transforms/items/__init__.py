"""Passes that look at neighbouring work-items together."""
