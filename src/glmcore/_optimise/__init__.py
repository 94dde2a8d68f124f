"""From rows and a family to the maximum of the likelihood, or to the reason why there is none."""
