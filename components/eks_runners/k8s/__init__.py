"""Kubernetes objects as plain data. Imports no SDK."""
