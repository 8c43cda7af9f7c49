"""Work on whole recorded or simulated streams."""
