"""What all routes share: request bodies, error answers and the application's state."""
