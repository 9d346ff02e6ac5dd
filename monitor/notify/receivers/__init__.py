"""The kinds of receiver. `base` has the contract, and `registry` lists the kinds."""
