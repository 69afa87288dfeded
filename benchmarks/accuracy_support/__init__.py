"""What the `*_accuracy.py` scripts share: histories, test tables, simulated noise and other tools' rules."""
