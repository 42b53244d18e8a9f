"""A folder for each suite. Each kernel is as a user first writes it, and each twin as its own expert would."""
