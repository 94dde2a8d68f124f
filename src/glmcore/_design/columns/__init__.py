"""One argument or column, from any library, as numbers or as a factor."""
