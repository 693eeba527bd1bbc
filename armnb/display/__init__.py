"""Views of a Network that need no run: its summary frame and its drawing."""
