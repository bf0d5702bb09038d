"""Each phase gives the new state and the trials that it waits for. With none, it is over."""
