"""The parts that methods are put together from: source training, alignment, pseudo-boxes, labellers and memories."""
