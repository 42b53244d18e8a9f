"""Programs that say with `if`, `continue` and `return` what an expert would say with selects."""
