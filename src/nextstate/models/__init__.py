"""Chat models behind one protocol: served, embedded, and the presets that say how to talk to them."""
