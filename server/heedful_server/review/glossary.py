"""Makes an output use a glossary's terms, by decoding again from the word that each replaces."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher

from heedful_model.decoding.task import Task
from heedful_model.errors import InputError
from heedful_model.segmentation.scripts import space_between
from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.parser import Job
from heedful_server.frontend.results import Finding, Gravity, Hypothesis
from heedful_server.review import edits
from heedful_server.review.attempts import Attempt, Trial
from heedful_server.review.evidence import Evidence, quote
from heedful_server.review.plain import holes
from heedful_server.review.terms import Term

_MOST_TRIES = 24
_HOLE = "\ue000"  # No vocabulary has it, so it is the unknown token again.
_CHOICES, _LONGEST_ARTICLE = 8, 6  # beams; letters
_DAMAGE = {"omission", "repetition", "number"}


async def use_terms(trial: Trial, best: Attempt, terms: Sequence[Term]) -> Attempt:
    """Goes through the output from left to right, so that each term stays once it is in."""
    tried = set[Term]()
    for _ in range(_MOST_TRIES):
        evidence = best.verdict.evidence
        places = [(_place(evidence, x), x) for x in _unused(evidence, terms) if x not in tried]
        if not places:
            break
        place, term = min(places)
        tried.add(term)
        with suppress(InputError):  # With the term, the output passes a limit.
            if better := await _with_term(trial, best, term, place):
                trial.call.release(best.result)
                best = better
    return best


def findings(evidence: Evidence, terms: Sequence[Term]) -> Iterator[Finding]:
    for term in _unused(evidence, terms):
        message = f"{evidence.source.quote(term.span)} did not become {quote(term.translation)}"
        yield Finding("glossary", message, term.span, _place(evidence, term))


def _unused(evidence: Evidence, terms: Sequence[Term]) -> Iterator[Term]:
    """Where a translation occurs too seldom, the links say which of its terms lack it."""
    wanted = Counter(term.translation for term in terms)
    for term in terms:
        uses = term.uses(evidence.target.text)
        linked = (x.target for x in evidence.links if _overlap(x.source, term.span))
        if len(uses) < wanted[term.translation] and not any(
            _overlap(target, use) for target in linked for use in uses
        ):
            yield term


def _place(evidence: Evidence, term: Term) -> Span:
    """The words that it became. If it was left out, the place after the word before it."""
    text = evidence.target.text
    if own := [link for link in evidence.links if _overlap(link.source, term.span)]:
        start, end = max(own, key=lambda link: link.weight).target
        others = sorted({link.target for link in own})
        for first, last in [*others, *reversed(others)]:  # It takes in those that it touches.
            if not text[min(end, last) : max(start, first)].strip(" -"):
                start, end = min(start, first), max(end, last)
        return start, end
    before = [link for link in evidence.links if link.source[1] <= term.span[0]]
    at = max(before, key=lambda link: (link.source, link.weight)).target[1] if before else 0
    return at, at


async def _with_term(trial: Trial, old: Attempt, term: Term, place: Span) -> Attempt | None:
    """The model goes on from the term. If that does damage, the rest stays as it was."""
    output, tokenizer = old.result.best, trial.call.served.tokenizer
    parts = [output.text[: place[0]], output.text[place[1] :]]
    for _, (at, _) in reversed(holes(tokenizer, trial.job, output)):
        if not place[0] <= at < place[1]:
            side, at = (0, at) if at < place[0] else (1, at - place[1])
            parts[side] = parts[side][:at] + _HOLE + parts[side][at:]
    (before, after), word, replaced = parts, term.translation, output.text[slice(*place)]
    if not (replaced or not before):
        before += space_between(before, word)
    if not any(map(str.isalnum, before)) and output.text[:1].isupper() and not term.is_name:
        word = word[0].upper() + word[1:]
    before = await _agreeing(trial, before, word)
    after = space_between(word, after) * after[:1].isalnum() + after
    # The model would still like to write the word that it chose.
    banned = tokenizer.word_runs(replaced) if replaced not in after + word else []

    for opening, ending in ((before + word, False), (before + word + after, True)):
        if not (job := _continuing(trial, opening, () if ending else banned)):
            return None
        result = await trial.call.run(job)
        restored = [_restored(trial, hypothesis, opening) for hypothesis in result.hypotheses]
        result, verdict, _ = await trial.judged(result._replace(hypotheses=restored))
        uses = term.uses(verdict.evidence.target.text)
        is_used = any(start == len(before.replace(_HOLE, "")) for start, _ in uses)
        if is_used and (ending or not _DAMAGE & (verdict.faults - old.verdict.faults)):
            # That the model finds a forced term unlikely is no cause for doubt.
            doubted = any(x.gravity == Gravity.DOUBT for x in old.verdict.findings)
            kept = [x for x in verdict.findings if doubted or x.gravity != Gravity.DOUBT]
            return Attempt(result, verdict._replace(findings=kept), old.methods)
        trial.call.release(result)
    return None


async def _agreeing(trial: Trial, before: str, word: str) -> str:
    """Chooses the short word before a term again, since an article must agree with its noun."""
    head, space, article = before[:-1].rpartition(" ")
    beams, head = min(_CHOICES, trial.call.served.limits.max_beams), head + space
    is_article = before.endswith(" ") and article.isalpha() and len(article) <= _LONGEST_ARTICLE
    if not (is_article and beams > 1 and (job := _continuing(trial, head, ()))):
        return before
    decoding = job.task.decoding
    rules = decoding.rules._replace(max_length=len(decoding.prompt) + 1, forced_last=None)
    decoding = decoding._replace(rules=rules, beams=beams, results=beams, sampling=None)
    task = Task(job.task.source, decoding, masked_heads=job.task.masked_heads)
    result = await trial.call.run(job._replace(task=task))
    others = (x.text.rpartition(" ")[2] for x in result.hypotheses)
    # The forms of one word are alike: der and das, le and la, ein and eine.
    choices = sorted({article, *(x for x in others if x[:1] == article[0] and x.isalpha())})
    if len(choices) == 1:
        return before
    prompts = [_prompt(trial, f"{head}{choice} {word}") for choice in choices]
    scores = await trial.likelihoods(prompts[0][0], [prompt[1:] for prompt in prompts])
    return f"{head}{max(zip(scores, choices, strict=True))[1]} "


def _prompt(trial: Trial, opening: str) -> tuple[int, ...]:
    decoding, served = trial.job.task.decoding, trial.call.served
    ids = served.tokenizer.encode_target_prefix(
        opening.rstrip(), limit=served.limits.max_new_tokens - 1
    )
    first = decoding.rules.forced_first
    return decoding.prompt[0], *([] if first is None else [first]), *ids


def _continuing(trial: Trial, opening: str, banned: Sequence[list[int]]) -> Job | None:
    """None if that would undo the caller's `target_prefix`, or leave no room."""
    task, prompt = trial.job.task, _prompt(trial, opening)
    own, rules = task.decoding.prompt, task.decoding.rules
    if prompt[: len(own)] != own or len(prompt) >= rules.max_length:
        return None
    rules = rules._replace(bad_words=(*rules.bad_words, *map(tuple, banned)))
    return trial.job.with_decoding(task.decoding._replace(prompt=prompt, rules=rules))


def _restored(trial: Trial, output: Hypothesis, opening: str) -> Hypothesis:
    """Puts back what the tokenizer lost of the opening, such as a letter that it lacks."""
    tokenizer, opening = trial.call.served.tokenizer, opening.rstrip()
    decoded = tokenizer.decode(tokenizer.encode_target_prefix(opening))
    if output.text.startswith(decoded) and decoded != (wanted := opening.replace(_HOLE, "")):
        changes = SequenceMatcher(None, decoded, wanted, autojunk=False).get_opcodes()
        gaps = {span: token for token, span in holes(tokenizer, trial.job, output)}
        for kind, start, end, first, last in reversed(changes):
            if kind != "equal":
                output = edits.without(output, start, end)
                token = gaps.get((start, start), gaps.get((start - 1, start - 1)))
                output = edits.with_inserted(output, start, wanted[first:last], token)
    return output


def _overlap(a: Span, b: Span) -> bool:
    return a[0] < b[1] and b[0] < a[1]
