"""Real k2 lattices of the three kinds that icefall makes, from synthetic emissions."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path

import pytest

if not importlib.util.find_spec("k2"):
    collect_ignore_glob = ["test_*.py"]

SENTENCES = [
    "THE SHIP WILL SAIL PAST THE REEF",
    "TURN ON THE LIGHT",
    "TURN OFF THE FAN",
    "THE SALE WAS BRIEF",
    "OPEN OPEN GO CLOSE CLOSE",
    "A SAILOR TURNS THE SAILS",
]


@dataclass
class SyntheticRecogniser:
    lang: Path
    pieces: object
    words: object
    hlg: object

    def simulate_emissions(self, sentences, seed=0, noise=1.6):
        """Return noisy emissions, with each token for a frame or two and blanks between."""
        import torch

        generator = torch.Generator().manual_seed(seed)
        rows = [
            [
                0,
                *(
                    token
                    for index, id in enumerate(self.pieces.encode(text))
                    for token in (id, id * (index % 2), 0)
                ),
            ]
            for text in sentences
        ]
        padded = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(row) for row in rows], batch_first=True
        )
        logits = 9.0 * torch.nn.functional.one_hot(padded, len(self.pieces))
        logits += noise * torch.randn(logits.shape, generator=generator)
        return logits.log_softmax(-1), torch.tensor([len(row) for row in rows])

    def build_lattice(self, kind, sentences=SENTENCES, beam=None, **options):
        """Return a lattice of the given kind, and its symbol table."""
        import k2
        from egs.an4 import graphs

        scores = self.simulate_emissions(sentences, **options)
        if kind == "HLG":
            return graphs.get_lattice(*scores, self.hlg, beam or 22), self.words
        if kind == "H":
            return graphs.get_lattice(
                *scores, k2.ctc_topo(len(self.pieces) - 1), beam or 7
            ), self.pieces
        return self.build_transducer_lattice(*scores, beam or 5), self.pieces

    def build_transducer_lattice(self, scores, frames, beam):
        """k2's own transducer search, as icefall's fast_beam_search drives it."""
        import k2

        scores = scores.clone()
        scores[:, 2::3] = scores[:, :1]  # a transducer does not repeat its tokens
        graph = k2.trivial_graph(len(self.pieces) - 1)
        config = k2.RnntDecodingConfig(len(self.pieces), 2, beam, 32, 8)
        streams = k2.RnntDecodingStreams([k2.RnntDecodingStream(graph) for _ in frames], config)
        for frame in range(scores.size(1)):
            shape, _ = streams.get_contexts()
            streams.advance(scores[shape.row_ids(1).long(), frame])
        streams.terminate_and_flush_to_streams()
        return streams.format_output(frames.tolist())

    def get_best_texts(self, lattice, table):
        import k2
        from egs.an4 import graphs

        return [
            self.decode_ids(ids, table) for ids in graphs.get_texts(k2.shortest_path(lattice, True))
        ]

    def decode_ids(self, ids, table):
        if table is not self.pieces:
            return " ".join(table[id] for id in ids)
        text = table.decode(list(ids)).replace("<sos/eos>", "").replace("\u2047", "<unk>")
        return " ".join(text.split())


@pytest.fixture(scope="session")
def asr(tmp_path_factory):
    import k2
    import sentencepiece
    from egs.an4 import graphs, prepare

    from semlat.formats.arpa import write_arpa
    from semlat.lm.estimation import estimate_ngrams

    lang = tmp_path_factory.mktemp("lang")
    sentences = [sentence.split() for sentence in SENTENCES]
    prepare.train_pieces(sentences * 3, lang, 32)
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(lang / "bpe.model"))
    prepare.write_lang(sorted(set().union(*sentences)), pieces, lang)
    for order in (1, 2):
        with (lang / f"{order}.arpa").open("wb") as stream:
            write_arpa(estimate_ngrams(sentences, order), stream)
    hlg = graphs.make_hlg(graphs.read_g(lang / "1.arpa", 1, lang), lang)
    return SyntheticRecogniser(lang, pieces, k2.SymbolTable.from_file(lang / "words.txt"), hlg)


@pytest.fixture(params=["HLG", "H", "transducer"])
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def demo_batch(demo_lattices, tmp_path_factory):
    """The demo's lattices of real words, and their table."""
    import k2
    import torch

    from semlat import Rescorer, write_lattices

    path = tmp_path_factory.mktemp("real") / "talk.pt"
    write_lattices(Rescorer(semantic=False).score(demo_lattices), path, "k2")
    return k2.Fsa.from_dict(torch.load(path)), k2.SymbolTable.from_file(f"{path}.words.txt")
