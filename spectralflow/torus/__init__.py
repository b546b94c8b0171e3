"""Kernel flows on tori of one to three dimensions. Everything in here is in angles."""
