"""The kinds of alert rule. `base` has the contract, and `registry` lists the kinds."""
