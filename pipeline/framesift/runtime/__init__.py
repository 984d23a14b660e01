"""Where workers run: in this process or on Ray. The only code that imports Ray."""
