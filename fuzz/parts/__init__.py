"""The random search over ordered classes and likelihoods in parts."""
