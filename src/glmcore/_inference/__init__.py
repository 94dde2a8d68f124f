"""What follows from an estimate and its rows, for every likelihood. Nothing here knows of a Fit.

For each row: `residuals`, `intervals`.
Covariances: `sandwich`, `clusters`, `blind_spots`, `cluster_shares`, `disclosure`.
Tests and limits: `wald`, `hypotheses`, `likelihood`, `refit`, `profile`, `held_firth`, `cautions`.
"""
