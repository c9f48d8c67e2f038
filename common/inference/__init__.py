"""Running a frozen detector over images."""
