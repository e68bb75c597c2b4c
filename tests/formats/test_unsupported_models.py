import gzip

import pytest

import semlat

BODY = b"\n\\data\\\nngram 1=2\n\n\\1-grams:\n-0.3 a\n-0.3 </s>\n\n\\end\\\n"


@pytest.mark.parametrize("transform", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"mmap lm http://kheafield.com/code format version 5\n\0\0\0\0\x80\xbf", "KenLM binary"),
        (b"iARPA\n" + BODY, "iARPA"),
        (b"qARPA 1 256\n" + BODY, "qARPA"),
        (b"blmt 3 10 20 30\n\xff\0", "IRSTLM binary"),
        (b"\x11\0\0\0Darpa Trigram LM\0\xff", "Sphinx DMP"),
    ],
    ids=range(5),
)
def test_load_lm_refuses_other_formats_by_name(write_file, transform, content, name):
    with pytest.raises(semlat.InputError, match=name):
        semlat.load_lm(write_file("model.arpa", transform(content)))
