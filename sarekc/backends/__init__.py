"""From IR to text: one printer, and a dialect for each target."""
