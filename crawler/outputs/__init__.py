"""Outputs. Records live in the store; an output is a view of them that can be brought up to date or rebuilt."""
