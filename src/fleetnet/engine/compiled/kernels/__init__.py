"""One module for each operation: the arguments that its kernel takes, and the kernel."""
