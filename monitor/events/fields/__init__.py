"""From records to validated values: times, scores, labels, weights and segments."""
