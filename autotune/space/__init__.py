"""The knobs, the values that they may take, and the config that a candidate is emitted as."""
