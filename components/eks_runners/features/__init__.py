"""What a pool can have beside a bare runner. Imports no SDK."""
