"""Space, memory model, budget, stages and the choice of the winner."""
