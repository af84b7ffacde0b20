"""Results in words and tables, and the page that holds them."""
