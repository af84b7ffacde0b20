"""Results in words: for each kind of result, its finding and its tables."""
