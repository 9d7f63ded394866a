"""From IR to text: a package for each target, and the printer that they share."""
