"""Plumbing that every layer uses: errors, settings, archives, atomic files and processes."""
