"""What every other part is made of: steps, tasks, traces, settings and errors."""
