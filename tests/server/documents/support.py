"""Runs a document's reading and writing around a stand-in for the model."""

import asyncio

from heedful.v1 import inference_pb2 as pb
from heedful_server.documents import splitting
from heedful_server.documents.generation import answer_document
from heedful_server.documents.writing import write_document


def request(text, **fields):
    return pb.GenerateDocumentRequest(text=text, **fields)


def read_document(served, message):
    document = splitting.Document.of(message, message.output.task)
    for _ in splitting.read_document(served, message, document):
        pass
    return document


def answer(served, document, run):
    """`run` is given each sentence's request, and its result to fill in."""

    def warn(warnings, findings):
        warnings.extend(pb.Warning(kind=x.kind, message=x.message) for x in findings)

    response = pb.GenerateDocumentResponse()
    asyncio.run(answer_document(served, document, response, lambda x, y, _: run(x, y)))
    for _ in write_document(document, response, warn):
        pass
    return response
