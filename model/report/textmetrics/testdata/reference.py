"""Score drafts with pycocoevalcap and nltk. Reads {"drafts", "references"} as words for each named job, in JSON."""

import json
import sys
from functools import cache
from statistics import fmean

from nltk.stem.snowball import EnglishStemmer
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from nltk.translate.meteor_score import single_meteor_score
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge


class NoSynonyms:
    def synsets(self, word: str) -> list[object]:
        return []


def by_case(texts: list[list[str]]) -> dict[int, list[str]]:
    return {case: [" ".join(words)] for case, words in enumerate(texts)}


def score(job: dict[str, list[list[str]]]) -> dict[str, float]:
    pairs = list(zip(job["drafts"], job["references"], strict=True))
    drafts, references = by_case(job["drafts"]), by_case(job["references"])
    bleu, _ = Bleu(4).compute_score(references, drafts, verbose=0)
    scores = {f"bleu{n}": score for n, score in enumerate(bleu, 1)}
    scores["rouge_l"], _ = Rouge().compute_score(references, drafts)
    stemmer, add_one = EnglishStemmer(), SmoothingFunction().method2
    stemmer.stem = cache(stemmer.stem)
    scores["meteor"] = fmean(
        single_meteor_score(reference, draft, stemmer=stemmer, wordnet=NoSynonyms())
        for draft, reference in pairs
    )
    scores["smoothed_bleu"] = fmean(
        sentence_bleu([reference], draft, smoothing_function=add_one)
        for draft, reference in pairs
    )
    return scores


if __name__ == "__main__":
    json.dump({name: score(job) for name, job in json.load(sys.stdin).items()}, sys.stdout)
