"""Takes the training and encoding steps of a node's built-in model. A node starts it, as `python -m consilium.torch`."""
