"""What follows from an estimate and its rows. Nothing here knows the Fit."""
