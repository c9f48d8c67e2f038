"""Getting work back: resuming from a checkpoint, explaining a stopped run that differs, and finding damage."""
