"""What all other code runs on: the device, processes, random streams, progress, files and errors."""
