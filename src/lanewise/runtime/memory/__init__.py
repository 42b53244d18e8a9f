"""Arrays, their allocations, and copies between them."""
