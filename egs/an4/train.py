"""Compute AN4's features, train a small CTC model, and save its emissions for run.py."""

import argparse
import logging
from pathlib import Path

import torch
from egs.an4 import model
from egs.an4.corpus import read_an4
from egs.an4.emissions import save_emissions
from egs.an4.prepare import prepare_lang


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has an4")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    parser.add_argument("--epochs", type=int, default=60)
    parser.add_argument("--features-only", action="store_true", help="for run.py's --model")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    parts = read_an4(args.data / "an4")
    args.work.mkdir(parents=True, exist_ok=True)
    features = {part: list(map(model.compute_features, parts[part])) for part in ("dev", "test")}
    torch.save(features, args.work / "features.pt")
    if args.features_only:
        return
    pieces = prepare_lang(parts["train"], args.work, None)
    checkpoint = args.work / "checkpoint.pt"
    if not checkpoint.exists():
        torch.save(model.train_model(parts["train"], pieces, args.epochs).state_dict(), checkpoint)
    network = model.CtcModel(pieces.get_piece_size()).eval()
    network.load_state_dict(torch.load(checkpoint, weights_only=True))
    save_emissions(network, args.work)


if __name__ == "__main__":
    main()
