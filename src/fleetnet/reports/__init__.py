"""What leaves the library: the HTML report, and ONNX files."""
