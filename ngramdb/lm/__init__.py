"""Language models: the estimators, the kinds of model, the queries on them, and tuning."""
