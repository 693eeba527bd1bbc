"""This package draws a profile's matplotlib figures. Each must be legible for five layers and for five hundred."""
