"""What follows from an estimate and its rows. Nothing here knows of a Fit.

For each row: `row_values`, `prediction`, `residuals`, `influence`, `intervals`.
Covariances: `sandwich`, `clusters`, `blind_spots`, `cluster_shares`, and for a multinomial response `classes`.
Tests and limits: `wald`, `hypotheses`, `likelihood`, `refit`, `profile`, `held_firth`, `cautions`.
Tools: `positions`.
"""
