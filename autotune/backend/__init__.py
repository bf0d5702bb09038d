"""What runs trials: the real trainer, or a replay of recorded ones. It decides nothing."""
