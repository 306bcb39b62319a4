"""What a stack is: its settings read, resolved and checked, once, for everything else to use. Imports no SDK."""
