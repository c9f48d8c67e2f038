"""One reader for each dataset format. `recognition` picks the reader from a folder's layout."""
