"""pyctcdecode's side of benchmarks.transcriber, for an environment of its own.

Each line in is a JSON request, and each line out has its CPU seconds and transcripts.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pyctcdecode

arpa, tokens = sys.argv[1], Path(sys.argv[2]).read_text("utf-8").split()[::2]
decoder = pyctcdecode.build_ctcdecoder(
    [token.lower() * (token != "<blk>") for token in tokens], arpa
)
for files, alpha, beta, width in map(json.loads, sys.stdin):
    decoder.reset_params(alpha=alpha, beta=beta)
    scores = [np.load(file) for file in files]
    start_time = time.process_time()
    texts = [decoder.decode(logits, beam_width=width) for logits in scores]
    print(json.dumps((time.process_time() - start_time, texts)), flush=True)
