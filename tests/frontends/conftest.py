import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("transformers") else ["test_*.py"]


@pytest.fixture(scope="session")
def device():
    import torch

    torch.backends.cudnn.allow_tf32 = False  # the tests compare float32 results
    return "cuda" if torch.cuda.is_available() else "cpu"
