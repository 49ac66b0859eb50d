"""Texts and helpers that the client's tests share."""

from benchmarks.harness.server import eventually

DE = "translate English to German: "
STUDENT = "I am a student."
STUDENT_IDS = [13959, 1566, 12, 2968, 10, 27, 183, 3, 9, 1236, 5, 1]
GERMAN = "Ich bin Student."
GERMAN_IDS = [1674, 2701, 6341, 5, 1]
SENTENCES = [STUDENT, "The old bridge is closed for repairs.", "Good night.", "Room 7 is free."]
# Options for an output that is still running long after a test has acted on it.
ENDLESS = {"min_new_tokens": 1000, "max_new_tokens": 1000}


def is_busy(server):
    return server.metric("heedful_requests_running") + server.metric("heedful_requests_waiting") > 0


def tokens_generated_once_idle(server):
    assert eventually(lambda: not is_busy(server))
    return server.metric("heedful_generated_tokens_total")
