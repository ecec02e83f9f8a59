"""What a textbook defines, a module for each topic."""
