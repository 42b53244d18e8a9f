"""What expressions evaluate to (`classes`), how such values are typed, converted and joined, and their operators."""
