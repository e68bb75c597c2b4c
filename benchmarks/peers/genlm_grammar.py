"""genlm-grammar's side of benchmarks.parsers: each sentence's weight, with no tree."""

import json
import sys
import time

from genlm.grammar import CFG, Float
from genlm.grammar.parse.earley import Earley

job = json.load(sys.stdin)
words = {part for _, _, rhs in job["rules"] for part in rhs if part.startswith("'")}
grammar = CFG(Float, job["start"], words)
for weight, lhs, rhs in job["rules"]:
    grammar.add(weight, lhs, *rhs)
parser = Earley(grammar)

start_time, parsed = time.perf_counter(), 0
for sentence in job["sentences"]:
    parser.clear_cache()
    parsed += parser(sentence) > 0
print(time.perf_counter() - start_time, parsed)
