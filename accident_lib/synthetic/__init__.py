"""Simulated footage, and altered copies of real footage."""
