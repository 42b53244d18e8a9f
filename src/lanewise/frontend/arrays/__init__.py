"""Arrays, their views and their memory."""
