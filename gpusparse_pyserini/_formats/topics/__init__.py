"""Topics files. `reader` tells the format from the content, and the other modules each parse one family."""
