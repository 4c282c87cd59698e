"""What each kind of component must offer.

A component is a frozen attrs class whose fields are its parameters. It keeps no state: what it
learns goes into the model that it returns.
"""
