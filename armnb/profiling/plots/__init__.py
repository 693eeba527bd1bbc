"""A profile's matplotlib figures. Each stays legible for five layers and for five hundred."""
