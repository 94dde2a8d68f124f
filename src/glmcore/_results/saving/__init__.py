"""The file of a saved model: an `archive` that holds the `fields` of a Fit."""
