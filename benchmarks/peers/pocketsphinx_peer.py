"""PocketSphinx's own transcript of each 16 kHz recording, with its default settings."""

import sys

import pocketsphinx
import soundfile

decoder = pocketsphinx.Decoder(samprate=16_000, loglevel="FATAL")
for path in sys.argv[1:]:
    decoder.start_utt()
    decoder.process_raw(soundfile.read(path, dtype="int16")[0].tobytes(), full_utt=True)
    decoder.end_utt()
    print(path, decoder.hyp().hypstr)
