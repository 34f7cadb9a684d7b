"""Which patients fit what: splits, folds, sample sizes, and overlap with a model's own data."""
