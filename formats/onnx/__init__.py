"""Writing a model as an ONNX graph.

`format` is the plugin. It alone may be imported without the `onnx` package. `writing` joins the
parts of the graph, which are, in order: `inputs`, `derived`, `trees` and `outputs`.
"""
