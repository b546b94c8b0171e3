"""The paper's figures, the validation studies and the command, on the public API alone."""
