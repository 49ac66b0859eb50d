"""Text made fit to show: tokens spelled out, control codes disarmed, and a progress bar."""
