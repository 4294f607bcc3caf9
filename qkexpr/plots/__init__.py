"""Tables in, figures out. Nothing here sees a circuit or a backend."""
