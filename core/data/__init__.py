"""What a Dataset is made of: Features (values), Targets (labels and weights) and a Schema.

feature_input.py and target_input.py build them from what the user passes. identity.py decides what
a column holds and which category names are the same. alignment.py presents later data with a
model's column order and category codes.
"""
