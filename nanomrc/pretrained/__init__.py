"""From a model's name to its config, weights and vocabulary."""
