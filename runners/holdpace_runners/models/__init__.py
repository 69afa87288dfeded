"""The built-in models. `suite/models.py` lists them."""
