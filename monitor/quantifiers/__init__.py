"""Quantifiers: estimators of class prevalence from a classifier's scores."""
