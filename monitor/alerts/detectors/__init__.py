"""The `change` rule's drift detectors. `base` has the contract, and `registry` lists them."""
