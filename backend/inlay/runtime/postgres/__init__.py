"""Running turns on several machines, through Procrastinate's queue."""
