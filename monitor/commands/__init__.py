"""What `init`, `check`, `quantify`, `backtest` and `demo` do."""
