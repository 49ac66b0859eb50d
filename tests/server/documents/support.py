"""Runs a document's reading, or all of it around a function in the model's place."""

import re

from benchmarks.harness.scripted import Scripted
from heedful.v1 import inference_pb2 as pb
from heedful_server.documents.languages import Languages
from heedful_server.documents.splitting import Document
from heedful_server.documents.steps import at_once


def request(text, **fields):
    return pb.GenerateDocumentRequest(text=text, **fields)


def read_document(served, message):
    document = Document(served, message, message.output.task, Languages())
    at_once(document.read())
    return document


def answer(served, text, model, **fields):
    return Scripted(served).translate(text, model, **fields)


def with_prose_raised(file):
    """«These» words are prose. Gives the file, and what a model that shouts should make of it."""
    return re.sub("[«»]", "", file), re.sub("«(.*?)»", lambda x: x[1].upper(), file, flags=re.S)


def kinds(reply):
    return [
        pb.WarningKind.Name(x.kind).removeprefix("WARNING_KIND_").lower() for x in reply.warnings
    ]
