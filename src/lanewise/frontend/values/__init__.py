"""What expressions evaluate to, and the operators on that."""
