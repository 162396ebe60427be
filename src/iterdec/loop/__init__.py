"""The iterative loop. It knows text and the `StepModel` protocol, and no network."""
