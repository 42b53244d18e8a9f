"""What can be known of a function without changing it."""
