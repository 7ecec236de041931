"""When a series' model is searched for, fine-tuned, promoted and replaced, in backtests and live runs."""
