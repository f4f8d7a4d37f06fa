"""HTML reports and text tables. Each page is a self-contained file that works offline."""
