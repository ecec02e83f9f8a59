"""What a model is: its recipe, its networks, how it predicts, and its file."""
