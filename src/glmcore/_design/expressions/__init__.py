"""What a formula computes from columns: trees of calls, learned from the training rows and then applied row by row."""
