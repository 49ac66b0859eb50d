"""What the command's tests share."""

from pathlib import Path

import grpc

from heedful.v1 import inference_pb2 as pb
from tests.client.fake import Fake, hang, item_error, refusal

TOO_LONG = "word " * 5000
UNRECORDED = "unrecorded"  # a request id whose texts `Shouting` leaves out of its list


def files():
    return {path.name: path.read_text() for path in Path().iterdir()}


class Shouting(Fake):
    """Answers in capitals, and refuses a text with "bad" in it.

    It hangs at the text `hangs_at`, and gives `failure` at `fails_at`. `outputs` has the
    hypotheses of the texts that get another answer.
    """

    def __init__(self):
        self.texts, self.hangs_at, self.fails_at, self.revision = [], None, None, "first"
        self.failure = refusal(grpc.StatusCode.NOT_FOUND, "GONE")
        self.outputs = {}
        super().__init__()

    def ListModels(self, request, context):
        pairs = [pb.LanguagePair(source="en", target=code) for code in ("de", "fr")]
        return pb.ListModelsResponse(models=[pb.Model(name="loud", language_pairs=pairs)])

    def GenerateDocument(self, request, context):
        self.requests.append(request)
        if not request.text:
            return pb.GenerateDocumentResponse(task=pb.TASK_TRANSLATE)
        item = self._item(0, request.text, context)
        if item.HasField("error"):
            refusal(grpc.StatusCode.INVALID_ARGUMENT, "BAD")(context)
        reply = pb.GenerateDocumentResponse(text=request.text.upper(), format=request.format)
        span = pb.Span(start=0, end=len(request.text))
        reply.sentences.add(result=item.result, source=span, target=span)
        return reply

    def GenerateBatch(self, request, context):
        self.requests.append(request)
        for index, source in enumerate(request.sources):
            yield pb.GenerateBatchResponse(items=[self._item(index, source.text, context)])

    def Generate(self, request, context):
        self.requests.append(request)
        item = self._item(0, request.text, context)
        if item.HasField("error"):
            refusal(grpc.StatusCode.INVALID_ARGUMENT, "BAD")(context)
        return pb.GenerateResponse(result=item.result)

    def _item(self, index, text, context):
        if dict(context.invocation_metadata()).get("x-request-id") != UNRECORDED:
            self.texts.append(text)
        if text == self.hangs_at:
            hang(context)
        if text == self.fails_at:
            self.failure(context)
        if "bad" in text:
            return pb.BatchItem(
                index=index, error=item_error(grpc.StatusCode.INVALID_ARGUMENT, "BAD")
            )
        hypotheses = self.outputs.get(text, [{"text": text.upper()}])
        result = pb.Result(hypotheses=hypotheses, revision=self.revision)
        return pb.BatchItem(index=index, result=result)
