"""Runs a document's reading, or all of it around a function in the model's place."""

import re

from benchmarks.harness.scripted import Scripted
from heedful.v1 import inference_pb2 as pb
from heedful_server.documents.splitting import Document
from heedful_server.documents.steps import at_once
from heedful_server.frontend.parser import Parser
from heedful_server.wire.requests import request_of


def request(text, **fields):
    return pb.GenerateDocumentRequest(text=text, **fields)


def read_document(served, message):
    asked = request_of(message, 0)
    document = Document(message.text, asked, asked.task or "other", Parser(served, asked), ())
    at_once(document.find_segments())
    at_once(document.find_sentences())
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
