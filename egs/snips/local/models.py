"""The language models that are compared, each as a grammar, so that one decoder serves all."""

import math
import random
from collections import defaultdict
from dataclasses import replace
from typing import Literal

from egs.snips.local.corpus import Setting

from semlat.formats.ngrams import Ngrams
from semlat.grammar.model import HIDDEN, Category, Definition, Rule
from semlat.lattice.symbols import SENTENCE_END, SENTENCE_START
from semlat.learning.grammar.learner import learn
from semlat.lm.estimation import estimate_ngrams

ListUse = Literal["not", "as sentences", "in sentences"]


def learn_grammar(setting: Setting) -> Definition:
    return learn(
        setting.training,
        lists=setting.lists,
        vocabulary=setting.vocabulary,
        split=str.split,
    ).definition


def estimate_word_ngrams(setting: Setting, order: int, lists: ListUse, discount: float) -> Ngrams:
    """Estimate n-grams, adding each new slot value alone or substituted into a sentence."""
    sentences = [example.words for example in setting.training]
    occurrences = defaultdict(list)
    known = set()
    for example in setting.training:
        for index, part in enumerate(example.parts):
            if not isinstance(part, str):
                occurrences[part.tag].append((example, index))
                known.add((part.tag, " ".join(part.words)))
    generator = random.Random(0)
    for tag, values in setting.lists.items() if lists != "not" else ():
        for value in sorted(phrase for phrase in values if (tag, phrase) not in known):
            template, index = generator.choice(occurrences[tag])
            filled = template._replace(
                parts=(*template.parts[:index], *value.split(), *template.parts[index + 1 :])
            )
            sentences.append(filled.words if lists == "in sentences" else value.split())
    return estimate_ngrams(sentences, order, setting.vocabulary, discount)


def build_bigram_grammar(ngrams: Ngrams) -> Definition:
    """Build a grammar with a category for each history, and a rule for its back-off."""
    words, (unigrams, bigrams) = ngrams.vocabulary, ngrams.orders
    start, backed_off = Category(f"{HIDDEN}{SENTENCE_START}"), Category(f"{HIDDEN} backed off")

    def build_rule(history: Category, word: str, logprob: float) -> Rule:
        rhs = () if word == SENTENCE_END else (word, Category(HIDDEN + word))
        return Rule(history, rhs, math.exp(logprob))

    rules = []
    for word, logprob, backoff in zip(words, unigrams.logprob, unigrams.backoff, strict=True):
        rules += [build_rule(backed_off, word, logprob)] * (word != SENTENCE_START)
        rules += [Rule(Category(HIDDEN + word), (backed_off,), math.exp(backoff))] * (
            word != SENTENCE_END
        )
    for (history, word), logprob in zip(bigrams.words.tolist(), bigrams.logprob, strict=True):
        rules.append(build_rule(Category(HIDDEN + words[history]), words[word], logprob))
    return Definition(start, rules, normalised=False)


def reweight_grammar(definition: Definition, scale: float, word_penalty: float) -> Definition:
    def compute_weight(rule: Rule) -> float:
        word_count = len(rule.rhs) - len(rule.daughters)
        return math.pow(rule.weight or 0, scale) * math.exp(-word_penalty * word_count)

    return replace(
        definition, rules=[rule._replace(weight=compute_weight(rule)) for rule in definition.rules]
    )
