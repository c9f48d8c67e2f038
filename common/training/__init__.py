"""The one training loop, and the interface that methods implement."""
