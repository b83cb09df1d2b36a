// Stands in for the theme's 1.4 MB icon script. Its web font draws the same icons.
