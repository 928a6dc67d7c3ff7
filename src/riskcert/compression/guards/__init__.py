"""Guards against a model, or a step around it, that has already learnt from the counted rows."""
