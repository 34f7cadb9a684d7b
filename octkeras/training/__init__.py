"""Input pipeline, losses, fitting, boosting, tuning and distribution."""
