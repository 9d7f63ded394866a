"""From syntax to a typed tree in which every name is resolved."""
